// Operators that allocate, resize or view a storage, and run no kernel.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/_has_compatible_shallow_copy_type_native.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "aten/device/allocator.h"

namespace keel::aten {
namespace {

using at::IntArrayRef;
using at::Tensor;

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

bool fills_new_memory() {
  return at::globalContext().deterministicAlgorithms() &&
         at::globalContext().deterministicFillUninitializedMemory();
}

template <class Make>
Tensor create(std::optional<at::Layout> layout, std::optional<at::Device> device,
              std::optional<bool> pin_memory, const Make& make) {
  TORCH_CHECK_NOT_IMPLEMENTED(layout.value_or(at::kStrided) == at::kStrided,
                              "keel: only strided tensors are supported");
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  const c10::OptionalDeviceGuard guard(device);
  Tensor tensor = make();
  if (fills_new_memory()) at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

Tensor empty(IntArrayRef sizes, std::optional<at::ScalarType> dtype,
             std::optional<at::Layout> layout, std::optional<at::Device> device,
             std::optional<bool> pin_memory, std::optional<at::MemoryFormat> format) {
  return create(layout, device, pin_memory, [&] {
    return at::detail::empty_generic(sizes, device_allocator(), kKeys, c10::dtype_or_default(dtype),
                                     format);
  });
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, std::optional<at::ScalarType> dtype,
                     std::optional<at::Layout> layout, std::optional<at::Device> device,
                     std::optional<bool> pin_memory) {
  return create(layout, device, pin_memory, [&] {
    return at::detail::empty_strided_generic(sizes, strides, device_allocator(), kKeys,
                                             c10::dtype_or_default(dtype));
  });
}

// The storage grows before the shape changes, so that running out of memory leaves the tensor
// whole. Without strides, the tensor becomes contiguous.
void reshape_storage(const Tensor& self, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  TORCH_CHECK(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }),
              "Negative strides are not supported, got strides: ", strides);
  const size_t bytes =
      strides.empty() ? at::detail::computeStorageNbytesContiguous(sizes, self.itemsize(), offset)
                      : at::detail::computeStorageNbytes(sizes, strides, self.itemsize(), offset);
  const bool has_elements = std::ranges::find(sizes, 0) == sizes.end();
  if (has_elements && bytes > self.storage().nbytes()) resize_storage(self.storage(), bytes);
  c10::TensorImpl* impl = self.unsafeGetTensorImpl();
  impl->set_storage_offset(offset);
  if (strides.empty()) {
    impl->set_sizes_contiguous(sizes);
  } else {
    impl->set_sizes_and_strides(sizes, strides);
  }
}

const Tensor& resize(const Tensor& self, IntArrayRef sizes,
                     std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format", *format);
  const auto old_bytes = static_cast<int64_t>(self.storage().nbytes());
  reshape_storage(self, sizes, self.sizes() == sizes ? self.strides() : IntArrayRef(),
                  self.storage_offset());
  if (format) {
    reshape_storage(self, sizes, {}, self.storage_offset());
    self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
  if (fills_new_memory()) at::native::fill_resize_deterministic_(self, old_bytes);
  return self;
}

Tensor& set_storage(Tensor& self, at::Storage storage, int64_t offset, IntArrayRef sizes,
                    IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides);
  reshape_storage(self, sizes, strides, offset);
  return self;
}

Tensor& set_empty(Tensor& self) {
  return set_storage(self, self.new_empty({0}).storage(), 0, {0}, {});
}

// Module.to() keeps a Parameter, and so its ties, only where this allows swapping its data.
bool can_swap_data(const Tensor& self, const Tensor& from) {
  const auto is_plain = [](const Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_privateuseone()) && tensor.layout() == at::kStrided &&
           !tensor.is_quantized() && !tensor.is_nested() &&
           !tensor.key_set().has_any(c10::python_ks);
  };
  return (is_plain(self) && is_plain(from)) ||
         at::native::_has_compatible_shallow_copy_type(self, from);
}

// All streams share one queue, so a block is never reused too early.
void record_stream(Tensor& /*self*/, at::Stream /*stream*/) {}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", TORCH_FN(empty));
  library.impl("empty_strided", TORCH_FN(empty_strided));
  library.impl("resize_", TORCH_FN(resize));
  library.impl("set_", TORCH_FN(set_empty));
  library.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  library.impl("set_.source_Storage",
               static_cast<Tensor& (*)(Tensor&, at::Storage)>(at::native::set_));
  library.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  library.impl("is_set_to", TORCH_FN(at::native::is_set_to));
  library.impl("record_stream", TORCH_FN(record_stream));
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));

  library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  library.impl("view", TORCH_FN(at::native::view));
  library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  library.impl("unfold", TORCH_FN(at::native::unfold));
  library.impl("view_as_real", TORCH_FN(at::native::view_as_real));
  library.impl("view_as_complex", TORCH_FN(at::native::view_as_complex));
}

// As on other devices, tensor subclasses and dispatch modes never see this question.
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
}

}  // namespace
}  // namespace keel::aten
