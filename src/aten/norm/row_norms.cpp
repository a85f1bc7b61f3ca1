// Layer norm, RMS norm and weight norm.
#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <c10/util/accumulate.h>

#include <limits>

#include "aten/norm/tensors.h"

namespace keel::aten {
namespace {

using TwoTensors = std::tuple<Tensor, Tensor>;

// An input as rows of `normalized_shape`.
struct RowShape {
  int64_t count;
  int64_t length;
  at::DimVector statistics;

  RowShape(const Tensor& input, at::IntArrayRef shape,
           std::initializer_list<OptionalTensor> parameters)
      : statistics(input.sizes()) {
    TORCH_CHECK(!shape.empty(), "Expected normalized_shape to be at least 1-dimensional, i.e., ",
                "containing at least one element, but got normalized_shape = ", shape);
    const char* name = "weight";
    for (const OptionalTensor& parameter : parameters) {
      TORCH_CHECK(!parameter || !parameter->defined() || parameter->sizes() == shape, "Expected ",
                  name, " to be of same shape as normalized_shape, but got ", name, " of shape ",
                  parameter->sizes(), " and normalized_shape = ", shape);
      name = "bias";
    }
    const int64_t axis = input.dim() - std::ssize(shape);
    TORCH_CHECK(axis >= 0 && input.sizes().slice(axis) == shape, "Given normalized_shape=", shape,
                ", expected input with shape [*, ", c10::Join(", ", shape),
                "], but got input of size", input.sizes());
    count = c10::multiply_integers(input.sizes().slice(0, axis));
    length = c10::multiply_integers(shape);
    std::fill(statistics.begin() + axis, statistics.end(), 1);
  }

  Dims sizes() const { return {count, length}; }
};

std::pair<Tensor, Moments> normalize_rows(const Tensor& input, at::IntArrayRef shape,
                                          const OptionalTensor& weight, const OptionalTensor& bias,
                                          double eps, bool centred) {
  const RowShape rows(input, shape, {weight, bias});
  const Tensor dense = input.contiguous();
  const Parameter scale(weight, rows.length);
  const Parameter shift(bias, rows.length);
  const Tensor output = input.new_empty(input.sizes());
  const Moments moments = Moments::empty(input, rows.statistics, centred);
  ops::layer_norm(stream_of(input), shaped(dense, rows.sizes()),
                  {.weight = scale.view(), .bias = shift.view()}, eps, moments.views(rows.count),
                  shaped(output, rows.sizes()));
  return {output, moments};
}

ThreeTensors layer_norm(const Tensor& input, at::IntArrayRef shape, const OptionalTensor& weight,
                        const OptionalTensor& bias, double eps) {
  const auto type = parameter_type("layer_norm", input, {weight, bias});
  const auto [output, moments] = normalize_rows(input, shape, weight, bias, eps, true);
  return {output, moments.mean.to(type), moments.rstd.to(type)};
}

// RMS norm has an undefined mean.
ThreeTensors layer_norm_backward(const Tensor& grad_output, const Tensor& input,
                                 at::IntArrayRef shape, const Tensor& mean, const Tensor& rstd,
                                 const OptionalTensor& weight, const OptionalTensor& bias,
                                 std::array<bool, 3> mask) {
  const auto type = parameter_type("layer_norm_backward", input, {weight, bias});
  const RowShape rows(input, shape, {weight, bias});
  check_gradient(grad_output, input);
  const Tensor gradient = grad_output.contiguous();
  const Tensor dense = input.contiguous();
  const Moments moments = Moments::saved(mean, rstd);
  const Parameter scale(weight, rows.length);
  const Tensor grad_input = mask[0] ? input.new_empty(input.sizes()) : Tensor();
  const AffineGradients affine(input, shape, type, mask);
  ops::layer_norm_backward(stream_of(input), shaped(gradient, rows.sizes()),
                           shaped(dense, rows.sizes()), moments.views(rows.count), scale.view(),
                           {shaped_if_defined(grad_input, rows.sizes()), affine.views()});
  return {grad_input, affine.weight, affine.bias};
}

TwoTensors rms_norm(const Tensor& input, at::IntArrayRef shape, const OptionalTensor& weight,
                    std::optional<double> eps) {
  parameter_type("rms_norm", input, {weight});
  const double epsilon = eps.value_or(std::numeric_limits<float>::epsilon());
  const auto [output, moments] = normalize_rows(input, shape, weight, {}, epsilon, false);
  return {output, moments.rstd};
}

// The CPU has no kernel to fall back to, so float64 is composed of operators that do have one.
TwoTensors composed_rms_norm_backward(const Tensor& grad_output, const Tensor& input,
                                      at::IntArrayRef shape, const Tensor& rstd,
                                      const OptionalTensor& weight, std::array<bool, 2> mask) {
  const RowShape rows(input, shape, {weight});
  const at::DimVector sizes{rows.count, rows.length};
  const Tensor scale = rstd.reshape({rows.count, 1});
  const Tensor normalized = input.reshape(sizes) * scale;
  const Tensor gradient = grad_output.reshape(sizes);
  const Tensor weighted = weight && weight->defined() ? gradient * weight->flatten() : gradient;
  const Tensor projected = normalized * (weighted * normalized).mean(1, true);
  return {mask[0] ? ((weighted - projected) * scale).reshape(input.sizes()) : Tensor(),
          mask[1] ? (gradient * normalized).sum(0).reshape(shape) : Tensor()};
}

TwoTensors rms_norm_backward(const Tensor& grad_output, const Tensor& input, at::IntArrayRef shape,
                             const Tensor& rstd, const OptionalTensor& weight,
                             std::array<bool, 2> mask) {
  if (input.scalar_type() == at::kDouble) {
    return composed_rms_norm_backward(grad_output, input, shape, rstd, weight, mask);
  }
  const ThreeTensors gradients = layer_norm_backward(grad_output, input, shape, {}, rstd, weight,
                                                     {}, {mask[0], mask[1], false});
  return {std::get<0>(gradients), std::get<1>(gradients)};
}

// `tensor` as [before, size of `dim`, after], in fp32.
Tensor around(const Tensor& tensor, int64_t dim) {
  const at::IntArrayRef sizes = tensor.sizes();
  const int64_t kept = at::maybe_wrap_dim(dim, tensor.dim(), /*wrap_scalar=*/false);
  return tensor.to(at::kFloat)
      .reshape({c10::multiply_integers(sizes.slice(0, kept)), sizes[kept],
                c10::multiply_integers(sizes.slice(kept + 1))});
}

TwoTensors weight_norm(const Tensor& direction, const Tensor& length, int64_t dim) {
  check_floating("weight_norm", direction);
  const Tensor slices = around(direction, dim);
  const Tensor norms = at::linalg_vector_norm(slices, 2, at::IntArrayRef{0, 2}, true);
  const Tensor weight = slices * (length.reshape(norms.sizes()) / norms);
  return {weight.reshape(direction.sizes()).to(direction.scalar_type()),
          norms.reshape(length.sizes())};
}

TwoTensors weight_norm_backward(const Tensor& grad_weight, const Tensor& direction,
                                const Tensor& length, const Tensor& saved_norms, int64_t dim) {
  const Tensor slices = around(direction, dim);
  const Tensor gradient = around(grad_weight, dim);
  const Tensor dots = (gradient * slices).sum(at::IntArrayRef{0, 2}, true);
  const Tensor norms = saved_norms.reshape(dots.sizes());
  const Tensor grad_length = dots / norms;
  const Tensor grad_direction =
      (gradient - slices * (grad_length / norms)) * (length.reshape(dots.sizes()) / norms);
  return {grad_direction.reshape(direction.sizes()).to(direction.scalar_type()),
          grad_length.reshape(length.sizes()).to(length.scalar_type())};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "native_layer_norm", layer_norm);
  add_operator(library, "native_layer_norm_backward", layer_norm_backward);
  add_operator(library, "_fused_rms_norm", rms_norm);
  add_operator(library, "_fused_rms_norm_backward", rms_norm_backward, {.any_dtype = true});
  add_operator(library, "_weight_norm_interface", weight_norm);
  add_operator(library, "_weight_norm_interface_backward", weight_norm_backward);
}

}  // namespace keel::aten
