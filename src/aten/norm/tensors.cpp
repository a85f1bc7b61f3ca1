#include "aten/norm/tensors.h"

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

namespace keel::aten {

at::ScalarType parameter_type(const char* op, const Tensor& input,
                              std::initializer_list<OptionalTensor> parameters) {
  check_floating(op, input);
  std::optional<at::ScalarType> type;
  for (const OptionalTensor& parameter : parameters) {
    if (!parameter || !parameter->defined()) continue;
    if (!type) type = parameter->scalar_type() == at::kFloat ? at::kFloat : input.scalar_type();
    check_scalar_type(*parameter, *type);
  }
  return type.value_or(input.scalar_type());
}

Parameter::Parameter(const OptionalTensor& tensor, int64_t size)
    : given_(tensor.value_or(Tensor())),
      dense_(contiguous_or_undefined(tensor)),
      view_(shaped_if_defined(dense_, {size})) {}

void Parameter::write_back() const {
  if (!dense_.is_same(given_)) given_.copy_(dense_);
}

Moments Moments::empty(const Tensor& input, at::IntArrayRef sizes, bool centred) {
  return {.mean = centred ? input.new_empty(sizes, at::kFloat) : Tensor(),
          .rstd = input.new_empty(sizes, at::kFloat)};
}

Moments Moments::saved(const Tensor& mean, const Tensor& rstd) {
  return {.mean = mean.defined() ? dense_floats(mean) : Tensor(), .rstd = dense_floats(rstd)};
}

ops::Statistics Moments::views(int64_t count) const {
  return {.mean = shaped_if_defined(mean, {count}), .rstd = shaped(rstd, {count})};
}

Channels::Channels(const Tensor& input)
    : format_(input.suggest_memory_format()), input_(input.contiguous(format_)) {
  TORCH_CHECK(input.dim() >= 2, "Expected an input with batch and channel dimensions, but got one ",
              "of size ", input.sizes());
}

Tensor Channels::empty() const { return at::empty(input_.sizes(), input_.options(), format_); }

Tensor Channels::conform(const Tensor& gradient) const {
  check_gradient(gradient, input_);
  return gradient.contiguous(format_);
}

View Channels::view_of(const Tensor& tensor) const {
  const int64_t batch = input_.size(0);
  const int64_t channels = input_.size(1);
  const int64_t places = c10::multiply_integers(input_.sizes().slice(2));
  if (format_ == at::MemoryFormat::Contiguous) return shaped(tensor, {batch, channels, places});
  return shaped(tensor, {batch, places, channels}).transpose(1, 2);
}

void check_gradient(const Tensor& gradient, const Tensor& input) {
  TORCH_CHECK(gradient.sizes() == input.sizes(), "Expected a gradient of size ", input.sizes(),
              ", but got ", gradient.sizes());
  check_scalar_type(gradient, input.scalar_type());
}

AffineGradients::AffineGradients(const Tensor& input, at::IntArrayRef sizes, at::ScalarType type,
                                 std::array<bool, 3> mask)
    : weight(mask[1] ? input.new_empty(sizes, type) : Tensor()),
      bias(mask[2] ? input.new_empty(sizes, type) : Tensor()) {}

ops::Affine AffineGradients::views() const {
  const int64_t size = weight.defined() ? weight.numel() : bias.numel();
  return {.weight = shaped_if_defined(weight, {size}), .bias = shaped_if_defined(bias, {size})};
}

}  // namespace keel::aten
