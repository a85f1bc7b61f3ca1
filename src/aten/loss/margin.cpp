// The multi-class and multi-label margin losses.
#include "ops/loss/margin.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/Reduction.h>
#include <ATen/native/LossMulti.h>
#include <ATen/ops/where.h>

#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

// Scores as contiguous fp32 [samples, classes]. Both losses average a sample's terms over classes.
struct Scores {
  Tensor given;
  Tensor matrix;
  int64_t reduction;

  Scores(const char* op, const Tensor& self, const Tensor& target, int64_t samples, int64_t classes,
         int64_t reduction)
      : given(self), matrix(dense_floats(self).view({samples, classes})), reduction(reduction) {
    check_floating(op, self);
    check_scalar_type(target, at::kLong);
  }

  Tensor loss(const Tensor& terms, bool batched) const {
    const Tensor each = terms.mean(1);
    if (reduction == at::Reduction::Mean) return each.mean().to(given.scalar_type());
    return (reduction == at::Reduction::None && batched ? each : each.sum())
        .to(given.scalar_type());
  }

  Tensor gradient(const Tensor& grad_output, const Tensor& slopes) const {
    const int64_t terms = reduction == at::Reduction::Mean ? matrix.numel() : matrix.size(1);
    const Tensor scaled = slopes * grad_output.reshape({grad_output.numel(), 1}) / terms;
    return scaled.reshape(given.sizes()).to(given.scalar_type());
  }
};

// The hinge between each sample's target and each other class.
struct Hinges {
  Scores scores;
  Tensor targets;
  Tensor values;
  Tensor weights;
  bool squared;

  static Hinges of(const Tensor& self, const Tensor& target, const at::Scalar& power,
                   const at::Scalar& margin, const std::optional<Tensor>& weight,
                   int64_t reduction) {
    TORCH_CHECK(power.toInt() == 1 || power.toInt() == 2, "only p == 1 and p == 2 supported");
    int64_t samples = 0;
    int64_t classes = 0;
    at::native::multi_margin_loss_shape_check(samples, classes, self.dim(), self, target, weight);
    const Scores scores("multi_margin_loss", self, target, samples, classes, reduction);
    const Tensor targets = target.reshape({samples, 1});
    const Tensor gaps = margin - scores.matrix.gather(1, targets) + scores.matrix;
    const bool weighted = weight && weight->defined();
    if (weighted) check_scalar_type(*weight, self.scalar_type());
    return {.scores = scores,
            .targets = targets,
            .values = at::where(gaps > 0, gaps, 0).scatter_(1, targets, 0),
            .weights = weighted ? weight->expand({samples, classes}).gather(1, targets)
                                : gaps.new_ones({}),
            .squared = power.toInt() == 2};
  }
};

Tensor multi_margin(const Tensor& self, const Tensor& target, const at::Scalar& power,
                    const at::Scalar& margin, const std::optional<Tensor>& weight,
                    int64_t reduction) {
  const Hinges hinges = Hinges::of(self, target, power, margin, weight, reduction);
  const Tensor terms = hinges.squared ? hinges.values.square() : hinges.values;
  return hinges.scores.loss(terms * hinges.weights, target.dim() > 0);
}

Tensor multi_margin_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                             const at::Scalar& power, const at::Scalar& margin,
                             const std::optional<Tensor>& weight, int64_t reduction) {
  const Hinges hinges = Hinges::of(self, target, power, margin, weight, reduction);
  const Tensor slopes =
      (hinges.squared ? 2 * hinges.values : hinges.values.sign()) * hinges.weights;
  return hinges.scores.gradient(grad_output,
                                slopes.scatter(1, hinges.targets, -slopes.sum(1, true)));
}

Scores multilabel_scores(const Tensor& self, const Tensor& target, int64_t reduction) {
  int64_t samples = 0;
  int64_t classes = 0;
  at::native::multilabel_margin_loss_shape_check(samples, classes, self.dim(), self, target);
  return {"multilabel_margin_loss", self, target, samples, classes, reduction};
}

std::tuple<Tensor, Tensor> multilabel_margin(const Tensor& self, const Tensor& target,
                                             int64_t reduction) {
  const Scores scores = multilabel_scores(self, target, reduction);
  const View matrix = view_of(scores.matrix);
  const Tensor labels = target.contiguous();
  const Tensor terms = scores.matrix.new_empty(scores.matrix.sizes());
  const Tensor is_label = scores.matrix.new_empty(target.sizes());
  ops::multilabel_margin(stream_of(self), matrix, shaped(labels, matrix.sizes), view_of(terms),
                         shaped(is_label, matrix.sizes));
  return {scores.loss(terms, self.dim() > 1), is_label.to(self.scalar_type())};
}

Tensor multilabel_margin_backward(const Tensor& grad_output, const Tensor& self,
                                  const Tensor& target, int64_t reduction,
                                  const Tensor& is_target) {
  const Scores scores = multilabel_scores(self, target, reduction);
  const View matrix = view_of(scores.matrix);
  const Tensor labels = target.contiguous();
  const Tensor is_label = dense_floats(is_target);
  const Tensor slopes = scores.matrix.new_empty(scores.matrix.sizes());
  ops::multilabel_margin_slopes(stream_of(self), matrix, shaped(labels, matrix.sizes),
                                shaped(is_label, matrix.sizes), view_of(slopes));
  return scores.gradient(grad_output, slopes);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_with_copying_out(library, "multi_margin_loss", "multi_margin_loss.out", multi_margin);
  add_with_copying_out(library, "multi_margin_loss_backward",
                       "multi_margin_loss_backward.grad_input", multi_margin_backward);
  add_with_copying_out<2>(library, "multilabel_margin_loss_forward",
                          "multilabel_margin_loss_forward.output", multilabel_margin);
  add_with_copying_out(library, "multilabel_margin_loss_backward",
                       "multilabel_margin_loss_backward.grad_input", multilabel_margin_backward);
}

}  // namespace keel::aten
