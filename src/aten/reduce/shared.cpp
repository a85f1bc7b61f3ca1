#include "aten/reduce/shared.h"

#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/Resize.h>

#include "aten/pointwise/iterate.h"

namespace keel::aten {

void check_floating(const char* op, const Tensor& tensor) {
  if (!tensor.is_floating_point()) refuse_type(op, tensor.scalar_type());
}

void check_scalar_type(const Tensor& tensor, at::ScalarType type) {
  TORCH_CHECK(!tensor.defined() || tensor.scalar_type() == type, "expected scalar type ", type,
              " but found ", tensor.scalar_type());
}

Tensor contiguous_or_undefined(const std::optional<Tensor>& tensor) {
  return tensor && tensor->defined() ? tensor->contiguous() : Tensor();
}

View shaped(const Tensor& tensor, const Dims& sizes) {
  const View whole = view_of(tensor);
  View view = View::contiguous(whole.data, whole.dtype, sizes);
  TORCH_CHECK(view.numel() == tensor.numel(), "Expected a tensor of ", view.numel(),
              " elements, but got one of size ", tensor.sizes());
  return view;
}

std::optional<View> shaped_if_defined(const Tensor& tensor, const Dims& sizes) {
  return tensor.defined() ? std::optional(shaped(tensor, sizes)) : std::nullopt;
}

ReducedDims::ReducedDims(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
                         bool empty_means_none)
    : sizes_(self.sizes()), keepdim_(keepdim) {
  if (dims && (!dims->empty() || empty_means_none)) {
    mask_ = at::dim_list_to_bitset(*dims, self.dim());
  } else {
    TORCH_CHECK(sizes_.size() <= mask_.size(), "only tensors with up to ", mask_.size(),
                " dims are supported");
    mask_.set();
  }
}

ReducedDims ReducedDims::one_or_all(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return {self, dim ? at::IntArrayRef(*dim) : at::IntArrayRef(), keepdim};
}

at::DimVector ReducedDims::result_sizes() const {
  at::DimVector sizes;
  for (size_t dim = 0; dim < sizes_.size(); ++dim) {
    if (!mask_[dim] || keepdim_) sizes.push_back(mask_[dim] ? 1 : sizes_[dim]);
  }
  return sizes;
}

int64_t ReducedDims::count() const {
  int64_t count = 1;
  for (size_t dim = 0; dim < sizes_.size(); ++dim) count *= mask_[dim] ? sizes_[dim] : 1;
  return count;
}

// The input's dimensions of size 1 are left out, since PyTorch allows more than a View holds.
View ReducedDims::view_for_kernel(const Tensor& tensor, bool is_result) const {
  TORCH_CHECK(tensor.is_privateuseone(), "Expected all tensors to be on the same device, but ",
              "found at least two devices, keel and ", tensor.device(), "!");
  View view;
  view.data = memory::Pointer::from_raw(tensor.const_data_ptr());
  view.dtype = dtype_of(tensor.scalar_type());
  size_t own_dim = 0;
  for (size_t dim = 0; dim < sizes_.size(); ++dim) {
    const bool reduced = is_result && mask_[dim];
    if (sizes_[dim] != 1) {
      view.sizes.push_back(reduced ? 1 : sizes_[dim]);
      view.strides.push_back(reduced ? 0 : tensor.strides()[own_dim]);
    }
    if (!reduced || keepdim_) ++own_dim;
  }
  return view;
}

void ReducedDims::reduce(ops::Reduction kind, const Tensor& self, const Tensor& output,
                         const Tensor& second, ops::ReduceOptions options) const {
  if (second.defined()) options.second = view_for_kernel(second, true);
  ops::reduce(stream_of(self), kind, view_for_kernel(self, false), view_for_kernel(output, true),
              options);
}

void copy_to_out(const Tensor& result, const Tensor& out) {
  TORCH_CHECK(out.dtype() == result.dtype(), "Expected out tensor to have dtype ", result.dtype(),
              ", but got ", out.dtype(), " instead");
  TORCH_CHECK(out.device() == result.device(), "Expected out tensor to have device ",
              result.device(), ", but got ", out.device(), " instead");
  at::native::resize_output(out, result.sizes());
  out.copy_(result);
}

}  // namespace keel::aten
