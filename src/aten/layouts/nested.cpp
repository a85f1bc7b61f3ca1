// Nested tensors. A strided one is a buffer on the device with its sizes on the host. A jagged one
// is written in Python, on top of two operators here.
#include <ATen/NestedTensorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <ATen/ops/searchsorted.h>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "aten/layouts/generic.h"

namespace keel::aten {
namespace {

using at::IntArrayRef;
using c10::DispatchKey;
using MaybeTensor = std::optional<Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

// The buffer as a batch of `shape`, in which every part must end.
Tensor rows_of(const Tensor& nested, IntArrayRef shape) {
  const Tensor packed = nested.contiguous();
  const auto* parts = at::native::get_nested_tensor_impl(packed);
  TORCH_CHECK(std::ssize(shape) < nested.dim(), "normalized_shape ", shape,
              " has too many dimensions");
  for (int64_t i = 0; i < std::ssize(shape); ++i) {
    TORCH_CHECK(parts->opt_size(i - std::ssize(shape)) == shape[i], "normalized_shape ", shape,
                " does not match the last dimensions of every part of the nested tensor");
  }
  return parts->get_buffer().view({-1, c10::multiply_integers(shape)}).unflatten(1, shape);
}

Tensor nested_like(const Tensor& model, const Tensor& rows) {
  if (!rows.defined()) return rows;
  return at::detail::make_tensor<at::native::NestedTensorImpl>(
      rows.flatten(), at::native::get_nested_tensor_impl(model)->get_nested_sizes());
}

Triple layer_norm(const Tensor& input, IntArrayRef shape, const MaybeTensor& weight,
                  const MaybeTensor& bias, double epsilon) {
  const auto [result, mean, inverse] =
      at::native_layer_norm(rows_of(input, shape), shape, weight, bias, epsilon);
  return {nested_like(input, result), mean, inverse};
}

Triple layer_norm_backward(const Tensor& grad, const Tensor& input, IntArrayRef shape,
                           const Tensor& mean, const Tensor& inverse, const MaybeTensor& weight,
                           const MaybeTensor& bias, std::array<bool, 3> wanted) {
  const auto [to_input, to_weight, to_bias] = at::native_layer_norm_backward(
      rows_of(grad, shape), rows_of(input, shape), shape, mean, inverse, weight, bias, wanted);
  return {nested_like(input, to_input), to_weight, to_bias};
}

const Tensor& only_offsets(at::TensorList offsets) {
  TORCH_CHECK(offsets.size() == 1 && offsets[0].dim() == 1 && offsets[0].numel() > 0,
              "only a single jagged dimension is supported");
  return offsets[0];
}

Tensor pad_jagged(const Tensor& values, at::TensorList all_offsets, IntArrayRef lengths,
                  double padding) {
  const Tensor offsets = only_offsets(all_offsets).unsqueeze(1);
  TORCH_CHECK(lengths.size() == 1, "only a single jagged dimension is supported");
  at::DimVector sizes(values.sizes());
  sizes[0] += 1;
  // The row after the last holds the padding.
  const Tensor table = values.new_empty(sizes);
  table.slice(0, 0, -1).copy_(values);
  table[values.size(0)].copy_(values.new_full({}, padding, at::kDouble));
  const Tensor rows = offsets.slice(0, 0, -1).add(at::arange(lengths[0], offsets.options()));
  return table.index({rows.masked_fill(rows.ge(offsets.slice(0, 1)), values.size(0))});
}

Tensor unpad_jagged(const Tensor& dense, at::TensorList all_offsets, std::optional<int64_t> total) {
  const Tensor offsets = only_offsets(all_offsets).contiguous();
  const Tensor rows = at::arange(total ? *total : offsets[-1].item<int64_t>(), offsets.options());
  const Tensor parts = at::searchsorted(offsets, rows, false, true).sub(1);
  return dense.index({parts, rows.sub(offsets.index_select(0, parts))});
}

// clang-format off
const Names kGeneric{
    "_nested_tensor_size", "_nested_tensor_strides", "_nested_tensor_storage_offsets", "is_same_size",
    "alias", "detach", "values", "unbind", "select", "narrow", "chunk", "split_with_sizes", "squeeze",
    "unsqueeze", "transpose", "view", "cat", "clone", "copy", "_to_copy", "empty_like", "ones_like",
    "fill", "zero", "normal", "_nested_from_padded_and_nested_example", "_nested_select_backward",
    "add", "sub", "mul", "div", "neg", "abs", "sgn", "sin", "cos", "sqrt", "tanh", "relu", "gelu",
    "silu", "threshold_backward", "gelu_backward", "silu_backward", "logical_not", "isnan", "isinf",
    "isposinf", "isneginf", "eq", "ge", "gt", "where", "masked_fill", "all",
    "native_dropout", "native_dropout_backward", "embedding", "linear", "linear_backward", "bmm",
    "matmul", "matmul_backward", "_softmax", "_safe_softmax", "_softmax_backward_data",
    "value_selecting_reduction_backward"};
// clang-format on

TORCH_LIBRARY_IMPL(aten, NestedTensorPrivateUse1, library) {
  add_operator(library, "native_layer_norm", aten::layer_norm);
  add_operator(library, "native_layer_norm_backward", layer_norm_backward);
  adopt_kernels(library,
                {DispatchKey::NestedTensorPrivateUse1, DispatchKey::NestedTensorCPU,
                 generic_kernel<DispatchKey::NestedTensorCPU>},
                {kGeneric});
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("_nested_view_from_buffer", generic_kernel<DispatchKey::CPU>());
  add_operator(library, "_jagged_to_padded_dense_forward", pad_jagged, {.any_dtype = true});
  add_operator(library, "_padded_dense_to_jagged_forward", unpad_jagged, {.any_dtype = true});
}

}  // namespace
}  // namespace keel::aten
