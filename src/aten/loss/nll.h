// The targets and options of a negative log-likelihood, as its kernels take them.
#pragma once

#include <optional>

#include "aten/common/tensors.h"
#include "ops/loss/nll.h"

namespace keel::aten {

// It owns the contiguous copies that its problem refers to. Shapes must have been checked.
class NllTargets {
 public:
  NllTargets(const Tensor& scores, const Tensor& target, const std::optional<Tensor>& weight,
             int64_t reduction, int64_t ignore_index);

  const ops::NllProblem& problem() const { return problem_; }
  // [batch, classes, places], for the scores or their gradient. Places must merge into one
  // dimension, as they do in a contiguous tensor.
  View view_of_scores(const Tensor& tensor) const;
  // For the loss or its gradient, which must be contiguous.
  View view_of_loss(const Tensor& tensor) const;

 private:
  Tensor target_;
  Tensor weight_;
  ops::NllProblem problem_;
};

}  // namespace keel::aten
