// Losses that compare each element with its target. PyTorch composes the others, such as L1 and
// binary cross entropy with logits, from pointwise operators, which the runtime fuses.
#include <ATen/ExpandUtils.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/result_type.h>

#include "aten/pointwise/iterate.h"
#include "aten/reduce/shared.h"
#include "ops/loss/probabilities.h"

namespace keel::aten {
namespace {

using codegen::Formula;
using runtime::Operand;

// a is the input, b the target, and c the loss's parameter or weight.
constexpr Formula kMse{.name = "mse_loss", .arity = 3, .real = "(a - b) * (a - b)"};
constexpr Formula kSmoothL1{
    .name = "smooth_l1_loss",
    .arity = 3,
    .real = "abs(a - b) < c ? m_div(0.5 * (a - b) * (a - b), c) : abs(a - b) - 0.5 * c",
    .include = "codegen/glsl/math.glsl"};
constexpr Formula kHuber{
    .name = "huber_loss",
    .arity = 3,
    .real = "abs(a - b) < c ? 0.5 * (a - b) * (a - b) : c * (abs(a - b) - 0.5 * c)"};
constexpr Formula kBinaryCrossEntropy{
    .name = "binary_cross_entropy",
    .arity = 3,
    .real = "((b - 1.0) * m_max(m_log1p(-a), -100.0) - b * m_max(m_log(a), -100.0)) * c",
    .include = "codegen/glsl/math.glsl"};

// d is the loss's gradient, and e the share of it that each element gets.
constexpr Formula kMseBackward{
    .name = "mse_loss_backward", .arity = 5, .real = "2.0 * e * (a - b) * d"};
constexpr Formula kSmoothL1Backward{
    .name = "smooth_l1_loss_backward",
    .arity = 5,
    .real = "(a - b <= -c ? -1.0 : a - b >= c ? 1.0 : m_div(a - b, c)) * e * d",
    .include = "codegen/glsl/math.glsl"};
constexpr Formula kHuberBackward{.name = "huber_loss_backward",
                                 .arity = 5,
                                 .real = "m_min(m_max(a - b, -c), c) * e * d",
                                 .include = "codegen/glsl/math.glsl"};
constexpr Formula kBinaryCrossEntropyBackward{
    .name = "binary_cross_entropy_backward",
    .arity = 5,
    .real = "m_div(d * (a - b), m_max((1.0 - a) * a, 1e-12)) * c * e",
    .include = "codegen/glsl/math.glsl"};

// Broadcasts `tensor` to the sizes of `like`. A 0-dim CPU tensor is a number.
Operand operand(const Tensor& tensor, const Tensor& like) {
  if (tensor.is_cpu()) return tensor.item<double>();
  return view_of(tensor).expand(view_of(like).sizes);
}

// With the broadcast sizes, and if possible the input's strides, so that the map is dense.
Tensor empty_for_pairs(const Tensor& self, const Tensor& target, at::ScalarType type) {
  const at::DimVector sizes = at::infer_size_dimvector(self.sizes(), target.sizes());
  const Tensor& like = self.is_cpu() ? target : self;
  return like.sizes() == at::IntArrayRef(sizes) ? at::empty_like(like, type)
                                                : like.new_empty(sizes, type);
}

void check_reduction(int64_t reduction) {
  TORCH_CHECK(reduction >= at::Reduction::None && reduction < at::Reduction::END, reduction,
              " is not a valid value for reduction");
}

// A Tensor, such as a weight, or a number.
using Parameter = std::variant<double, Tensor>;

Operand operand(const Parameter& parameter, const Tensor& like) {
  const auto* tensor = std::get_if<Tensor>(&parameter);
  return tensor != nullptr ? operand(*tensor, like) : Operand(std::get<double>(parameter));
}

Tensor loss(const Formula& formula, const Tensor& self, const Tensor& target,
            const Parameter& parameter, int64_t reduction) {
  check_reduction(reduction);
  const at::ScalarType type = at::result_type(self, target);
  if (!at::isFloatingType(type)) refuse_type(formula.name, type);
  const bool reduces = reduction != at::Reduction::None;
  Tensor terms = empty_for_pairs(self, target, reduces ? at::kFloat : type);
  runtime::Stream& stream = stream_of(terms);
  stream.map(formula, DType::F32, view_of(terms),
             {operand(self, terms), operand(target, terms), operand(parameter, terms)});
  if (!reduces) return terms;
  Tensor total = terms.new_empty({}, type);
  const bool averages = reduction == at::Reduction::Mean;
  ops::reduce_all(stream, averages ? ops::Reduction::Mean : ops::Reduction::Sum, view_of(terms),
                  view_of(total));
  return total;
}

Tensor loss_backward(const Formula& formula, const Tensor& grad_output, const Tensor& self,
                     const Tensor& target, const Parameter& parameter, int64_t reduction) {
  check_reduction(reduction);
  Tensor grad_input = empty_for_pairs(self, target, at::result_type(self, target));
  check_floating(formula.name, grad_input);
  const double share =
      reduction == at::Reduction::Mean ? 1.0 / static_cast<double>(grad_input.numel()) : 1.0;
  stream_of(grad_input)
      .map(formula, DType::F32, view_of(grad_input),
           {operand(self, grad_input), operand(target, grad_input), operand(parameter, grad_input),
            operand(grad_output, grad_input), share});
  return grad_input;
}

Tensor mse(const Tensor& self, const Tensor& target, int64_t reduction) {
  return loss(kMse, self, target, 0.0, reduction);
}

Tensor mse_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                    int64_t reduction) {
  return loss_backward(kMseBackward, grad_output, self, target, 0.0, reduction);
}

Tensor smooth_l1(const Tensor& self, const Tensor& target, int64_t reduction, double beta) {
  TORCH_CHECK(beta >= 0, "smooth_l1_loss does not support negative values for beta.");
  return loss(kSmoothL1, self, target, beta, reduction);
}

Tensor smooth_l1_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                          int64_t reduction, double beta) {
  return loss_backward(kSmoothL1Backward, grad_output, self, target, beta, reduction);
}

Tensor huber(const Tensor& self, const Tensor& target, int64_t reduction, double delta) {
  TORCH_CHECK(delta > 0, "huber_loss does not support non-positive values for delta.");
  return loss(kHuber, self, target, delta, reduction);
}

Tensor huber_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                      int64_t reduction, double delta) {
  return loss_backward(kHuberBackward, grad_output, self, target, delta, reduction);
}

// The target in the input's shape: PyTorch lets the two differ by dimensions of size 1.
Tensor probabilities_for(const Tensor& self, const Tensor& target) {
  TORCH_CHECK(self.scalar_type() == target.scalar_type(), "Found dtype ", target.scalar_type(),
              " but expected ", self.scalar_type());
  if (self.sizes() == target.sizes()) return target;
  return target.squeeze().expand(self.squeeze().sizes()).reshape(self.sizes());
}

Parameter weight_or_one(const std::optional<Tensor>& weight) {
  return weight && weight->defined() ? Parameter(*weight) : Parameter(1.0);
}

Tensor failing_unless_probabilities(Tensor result, const Tensor& self, const Tensor& target) {
  for (const Tensor& tensor : {self, target}) {
    const Tensor dense = tensor.to(result.device()).contiguous();
    ops::check_probabilities(stream_of(dense), view_of(dense), view_of(result));
  }
  return result;
}

Tensor binary_cross_entropy(const Tensor& self, const Tensor& target,
                            const std::optional<Tensor>& weight, int64_t reduction) {
  const Tensor probabilities = probabilities_for(self, target);
  return failing_unless_probabilities(
      loss(kBinaryCrossEntropy, self, probabilities, weight_or_one(weight), reduction), self,
      probabilities);
}

// The gradient does not read the loss, so it must fail by itself.
Tensor binary_cross_entropy_backward(const Tensor& grad_output, const Tensor& self,
                                     const Tensor& target, const std::optional<Tensor>& weight,
                                     int64_t reduction) {
  const Tensor probabilities = probabilities_for(self, target);
  return failing_unless_probabilities(
      loss_backward(kBinaryCrossEntropyBackward, grad_output, self, probabilities,
                    weight_or_one(weight), reduction),
      self, probabilities);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_with_copying_out(library, "mse_loss", "mse_loss.out", mse);
  add_with_copying_out(library, "mse_loss_backward", "mse_loss_backward.grad_input", mse_backward);
  add_with_copying_out(library, "smooth_l1_loss", "smooth_l1_loss.out", smooth_l1);
  add_with_copying_out(library, "smooth_l1_loss_backward", "smooth_l1_loss_backward.grad_input",
                       smooth_l1_backward);
  add_with_copying_out(library, "huber_loss", "huber_loss.out", huber);
  add_with_copying_out(library, "huber_loss_backward", "huber_loss_backward.out", huber_backward);
  add_with_copying_out(library, "binary_cross_entropy", "binary_cross_entropy.out",
                       binary_cross_entropy);
  add_with_copying_out(library, "binary_cross_entropy_backward",
                       "binary_cross_entropy_backward.grad_input", binary_cross_entropy_backward);
}

}  // namespace keel::aten
