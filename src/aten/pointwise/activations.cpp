// The activations of torch.nn, forward and backward.
#include <ATen/ops/elu_backward_meta.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/glu_meta.h>
#include <ATen/ops/leaky_relu_backward_meta.h>
#include <ATen/ops/softshrink_meta.h>
#include <ATen/ops/threshold_backward_meta.h>
#include <ATen/ops/threshold_meta.h>

#include <cmath>
#include <limits>

#include "aten/pointwise/registration.h"

namespace keel::aten {
namespace {

using at::Scalar;
using codegen::Formula;
using Iterator = at::TensorIteratorBase;
using Number = const Scalar&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

const Formula& kRelu = ops::formula("relu");
const Formula& kClamp = ops::formula("clamp");
const Formula& kLeakyRelu = ops::formula("leaky_relu");
const Formula& kLeakyReluBackward = ops::formula("leaky_relu_backward");
const Formula& kPreluWeightBackward = ops::formula("prelu_weight_backward");
const Formula& kEluBackward = ops::formula("elu_backward");
const Formula& kEluBackwardFromResult = ops::formula("elu_backward_from_result");
const Formula& kLogSigmoid = ops::formula("log_sigmoid");
const Formula& kLogit = ops::formula("logit");
const Formula& kLogitBackward = ops::formula("logit_backward");
const Formula& kGlu = ops::formula("glu");
const Formula& kGluGateBackward = ops::formula("glu_gate_backward");

// Runs `formula` on tensors of one type, into `out`, or a new tensor if that is undefined.
Tensor evaluate(const Formula& formula, const Tensor& out, std::initializer_list<Tensor> inputs) {
  at::TensorIteratorConfig config;
  config.add_output(out);
  for (const Tensor& input : inputs) config.add_const_input(input);
  const at::TensorIterator iterator = config.build();
  MapCall(iterator).run(formula);
  return iterator.output();
}

void relu(Iterator& iterator, const Tensor& self) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.scalar_type() != at::kBool,
                              "Boolean inputs not supported for relu");
  MapCall(iterator).run(kRelu);
}

// Unlike clamp, this never promotes: an integer tensor truncates its bounds.
void hardtanh(Iterator& iterator, const Tensor& self, Number min, Number max) {
  TORCH_CHECK(self.scalar_type() != at::kBool, "Bool inputs not supported for hardtanh");
  MapCall call(iterator);
  TORCH_CHECK(!self.is_complex(), "hardtanh is not supported for complex types");
  if (self.is_floating_point()) return call.parameter(min).parameter(max).run(kClamp);
  TORCH_CHECK(self.is_signed() || (min.toLong() >= 0 && max.toLong() >= 0),
              "cannot do hardtanh on an unsigned type with negative limits");
  call.parameter(min.toLong()).parameter(max.toLong()).run(kClamp);
}

void elu_backward(Iterator& iterator, const Tensor& /*grad*/, Number alpha, Number scale,
                  Number input_scale, bool is_result, const Tensor& /*self_or_result*/) {
  MapCall call(iterator);
  call.parameter(alpha).parameter(scale).parameter(input_scale);
  call.run(is_result ? kEluBackwardFromResult : kEluBackward);
}

// The CPU compares half types with a threshold of their own type.
auto shrink(std::string_view name) {
  return [&formula = ops::formula(name)](Iterator& iterator, const auto&... args) {
    MapCall(iterator).number(std::get<Number>(std::tie(args...))).run(formula);
  };
}

auto gelu(std::string_view exact_name, std::string_view tanh_name) {
  return [&exact = ops::formula(exact_name), &tanh = ops::formula(tanh_name)](Iterator& iterator,
                                                                              const auto&... args) {
    const auto approximate = std::get<const std::string_view&>(std::tie(args...));
    TORCH_CHECK(approximate == "none" || approximate == "tanh",
                "approximate argument must be either none or tanh.");
    MapCall(iterator).run(approximate == "none" ? exact : tanh);
  };
}

// The upper bound that goes with a lower one, rounded as on the CPU.
double complement_of(double low, const Iterator& iterator) {
  return iterator.common_dtype() == at::kDouble ? 1 - low : 1 - static_cast<float>(low);
}

void logit(Iterator& iterator, const Tensor& /*self*/, std::optional<double> eps) {
  const double low = eps && *eps >= 0 ? *eps : -kInfinity;
  MapCall(iterator).parameter(low).parameter(complement_of(low, iterator)).run(kLogit);
}

void logit_backward(Iterator& iterator, const Tensor& /*grad*/, const Tensor& /*self*/,
                    std::optional<double> eps) {
  const bool clamps = eps && *eps >= 0;
  const double low = clamps ? *eps : 0;
  MapCall call(iterator);
  call.parameter(low)
      .parameter(complement_of(low, iterator))
      .parameter(clamps ? 0 : NAN)
      .run(kLogitBackward);
}

// The backward formula needs no buffer, so as on CUDA it stays empty.
std::tuple<Tensor, Tensor> log_sigmoid(const Tensor& self) {
  return {evaluate(kLogSigmoid, {}, {self}), at::empty({0}, self.options())};
}

std::tuple<Tensor&, Tensor&> log_sigmoid_out(const Tensor& self, Tensor& out, Tensor& buffer) {
  evaluate(kLogSigmoid, out, {self});
  return {out, buffer};
}

Tensor prelu(const Tensor& self, const Tensor& weight) {
  return evaluate(kLeakyRelu, {}, {self, weight});
}

std::tuple<Tensor, Tensor> prelu_backward(const Tensor& grad, const Tensor& self,
                                          const Tensor& weight) {
  return {evaluate(kLeakyReluBackward, {}, {self, grad, weight}),
          evaluate(kPreluWeightBackward, {}, {self, grad})};
}

Tensor& glu_backward_out(const Tensor& grad, const Tensor& self, int64_t dim, Tensor& out) {
  TORCH_CHECK(self.dim() > 0, "glu does not support 0-dimensional tensors");
  dim = at::maybe_wrap_dim(dim, self.dim());
  TORCH_CHECK(self.size(dim) % 2 == 0, "Halving dimension must be even, but dimension ", dim,
              " is size ", self.size(dim));
  const int64_t half = self.size(dim) / 2;
  const Tensor value = self.narrow(dim, 0, half);
  const Tensor gate = self.narrow(dim, half, half);
  TORCH_CHECK(grad.sizes() == value.sizes(), "glu_backward: expected a gradient of size ",
              value.sizes(), " but got ", grad.sizes());
  out.resize_(self.sizes());
  evaluate(kGlu, out.narrow(dim, 0, half), {grad, gate});
  evaluate(kGluGateBackward, out.narrow(dim, half, half), {grad, value, gate});
  return out;
}

Tensor glu_backward(const Tensor& grad, const Tensor& self, int64_t dim) {
  Tensor out = at::empty(self.sizes(), self.options());
  return glu_backward_out(grad, self, dim, out);
}

void add_forward(torch::Library& library) {
  add_pointwise<Unary<>>(library, "relu", relu);
  add_formulas<Unary<>>(library, {"hardsigmoid", "hardswish", "silu", "mish"});
  add_formulas<Unary<Number>>(library, {"leaky_relu"});
  add_formulas<Unary<Number, Number>>(library, {"softplus"});
  add_formulas<Unary<Number, Number, Number>>(library, {"elu"});
  add_formulas<at::meta::structured_threshold>(library, {"threshold"}, Apply::Bools::Refused);
  add_formulas<at::meta::structured_glu>(library, {"glu"});
  add_pointwise<Unary<Number, Number>>(library, "hardtanh", hardtanh);
  add_pointwise<Unary<Number>>(library, "hardshrink", shrink("hardshrink"));
  add_pointwise<at::meta::structured_softshrink>(library, "softshrink", shrink("softshrink"));
  add_pointwise<Unary<std::string_view>>(library, "gelu", gelu("gelu", "gelu_tanh"));
  add_pointwise<UnaryReal<std::optional<double>>>(library, "logit", logit);
  add_operator(library, "log_sigmoid_forward", log_sigmoid, kAsTheFormula);
  add_operator(library, "log_sigmoid_forward.output", log_sigmoid_out, kAsTheFormula);
  add_operator(library, "_prelu_kernel", prelu, kAsTheFormula);
}

void add_backward(torch::Library& library) {
  add_formulas<Binary<>>(library, {"hardsigmoid_backward", "hardswish_backward", "silu_backward",
                                   "mish_backward", "sigmoid_backward", "tanh_backward"});
  add_formulas<Binary<Number, Number>>(library, {"hardtanh_backward", "softplus_backward"});
  add_formulas<Binary<const Tensor&>>(library, {"log_sigmoid_backward"});
  add_formulas<at::meta::structured_threshold_backward>(library, {"threshold_backward"});
  add_formulas<at::meta::structured_leaky_relu_backward>(library, {"leaky_relu_backward"});
  add_pointwise<at::meta::structured_elu_backward>(library, "elu_backward", elu_backward);
  for (const char* name : {"hardshrink_backward", "softshrink_backward"}) {
    add_pointwise<Binary<Number>>(library, name, shrink("shrink_backward"));
  }
  add_pointwise<Binary<std::string_view>>(library, "gelu_backward",
                                          gelu("gelu_backward", "gelu_tanh_backward"));
  add_pointwise<Binary<std::optional<double>>>(library, "logit_backward", logit_backward);
  add_operator(library, "_prelu_kernel_backward", prelu_backward, kAsTheFormula);
  add_operator(library, "glu_backward", glu_backward, kAsTheFormula);
  add_operator(library, "glu_backward.grad_input", glu_backward_out, kAsTheFormula);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_forward(library);
  add_backward(library);
}

}  // namespace keel::aten
