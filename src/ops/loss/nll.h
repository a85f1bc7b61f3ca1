// The negative log-likelihood loss, and the gradient of cross entropy.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// For cross_entropy, in whose backward pass every class's number must be exact in fp32.
inline constexpr int64_t kMaxFusedClasses = int64_t{1} << 24;

// In PyTorch's order.
enum class LossReduction : uint8_t { None, Mean, Sum };

// Scores and their gradients are [batch, classes, places], with any strides. All else is
// contiguous. A class out of range raises BadIndex at the next synchronisation.
struct NllProblem {
  View target;                 // [batch, places], int64 or uint8
  std::optional<View> weight;  // [classes]
  LossReduction reduction = LossReduction::Mean;
  int64_t ignore_index = 0;
};

// `loss` has the target's shape, or one element if it is reduced.
void nll_loss(runtime::Stream& stream, const NllProblem& problem, const View& scores,
              const View& loss, const View& total_weight);

void nll_loss_backward(runtime::Stream& stream, const NllProblem& problem, const View& grad_loss,
                       const View& total_weight, const View& grad_scores);

// Log-probabilities that are never stored: each is its logit less both of its sample's shifts,
// rounded to the logits' type.
struct LogProbabilities {
  View logits;  // [batch, classes, 1]
  View shifts;  // contiguous fp32 [2, batch]: the largest logit, and then a logarithm
};

// nll_loss(log_softmax(logits)), in one pass that also fills `kept`.
void cross_entropy(runtime::Stream& stream, const NllProblem& problem, const View& logits,
                   const LogProbabilities& kept, const View& loss, const View& total_weight);

// Its gradient, in one pass. `classes` holds 0, 1, 2 and so on in fp32, which must be exact.
void cross_entropy_backward(runtime::Stream& stream, const NllProblem& problem,
                            const View& grad_loss, const View& total_weight,
                            const LogProbabilities& kept, const View& classes,
                            const View& grad_logits);

// Logits, and how they become scores: `scale * logits`, or else `cap * tanh(scale * logits)`.
struct ScaledLogits {
  View padded;  // contiguous [batch, columns], of which the first `classes` count
  int64_t classes = 0;
  double scale = 1;
  std::optional<double> cap;
};

// Writes each sample's loss in fp32. Given `share`, one fp32 element, it also replaces the logits
// with that many times their gradient, and the padding with zeros. `target` is int64 [batch].
void cross_entropy_in_place(runtime::Stream& stream, const ScaledLogits& logits, const View& target,
                            int64_t ignore_index, const std::optional<View>& share,
                            const View& losses);

}  // namespace keel::ops
