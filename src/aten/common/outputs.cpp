#include "aten/common/outputs.h"

#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/empty.h>

namespace keel::aten {
namespace {

// Allocates without a trip through the dispatcher, which would double a small operator's cost.
at::Tensor allocate(at::IntArrayRef sizes, at::IntArrayRef strides,
                    const at::TensorOptions& options) {
  if (!options.device().is_privateuseone()) return at::empty(sizes, options);
  constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);
  c10::Allocator* allocator = c10::GetAllocator(c10::kPrivateUse1);
  const at::ScalarType type = options.dtype().toScalarType();
  if (strides.empty()) {
    return at::detail::empty_generic(sizes, allocator, kKeys, type, options.memory_format_opt());
  }
  return at::detail::empty_strided_generic(sizes, strides, allocator, kKeys, type);
}

void check_in_place(const at::Tensor& self, at::IntArrayRef sizes,
                    const at::TensorOptions& options) {
  TORCH_CHECK(options.dtype() == self.dtype(), "Bad in-place call: input tensor dtype ",
              self.dtype(), " and output tensor dtype ", options.dtype(), " should match");
  TORCH_CHECK(options.device() == self.device(), "Bad in-place call: input tensor device ",
              self.device(), " and output tensor device ", options.device(), " should match");
  TORCH_CHECK(sizes == self.sizes(), "Bad in-place call: input tensor size ", self.sizes(),
              " and output tensor size ", sizes, " should match");
}

void prepare_given(const at::Tensor& out, at::IntArrayRef sizes, at::IntArrayRef strides,
                   const at::TensorOptions& options) {
  TORCH_CHECK(options.dtype() == out.dtype(), "Expected out tensor to have dtype ", options.dtype(),
              ", but got ", out.dtype(), " instead");
  TORCH_CHECK(options.device() == out.device(), "Expected out tensor to have device ",
              options.device(), ", but got ", out.device(), " instead");
  if (!at::native::resize_output(out, sizes)) return;
  if (!strides.empty()) {
    out.as_strided_(sizes, strides);
  } else if (const auto format = options.memory_format_opt()) {
    out.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
}

}  // namespace

void Outputs::announce(size_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                       const at::TensorOptions& options, bool exact) {
  const at::Tensor* given = given_.at(index);
  if (given != nullptr) {
    if (in_place_) {
      check_in_place(*given, sizes, options);
    } else {
      prepare_given(*given, sizes, strides, options);
    }
    if (!exact || given->strides() == strides) return;
  }
  owned_[index] = allocate(sizes, strides, options);
}

void Outputs::finish() const {
  for (size_t i = 0; i < kMost; ++i) {
    if (given_[i] != nullptr && owned_[i].defined()) given_[i]->copy_(owned_[i]);
  }
}

}  // namespace keel::aten
