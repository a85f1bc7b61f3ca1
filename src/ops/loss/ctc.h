// Connectionist temporal classification. All views are contiguous, and the real ones fp32.
#pragma once

#include <cstdint>

#include "runtime/stream.h"

namespace keel::ops {

// Its lengths must lie within the tensors. A label out of range raises BadIndex at the next
// synchronisation.
struct CtcProblem {
  View log_probabilities;  // [time, batch, classes]
  View labels;             // int64
  View sequences;          // [batch, 3] int64: frames, labels, and the place of the first label
  int64_t blank = 0;
};

// `log_alpha` is [batch, time, states], where a sequence of n labels has 2n + 1 states.
void ctc_loss(runtime::Stream& stream, const CtcProblem& problem, const View& loss,
              const View& log_alpha);

// With `zero_infinity`, a sequence whose loss is infinite gets no gradient.
void ctc_loss_backward(runtime::Stream& stream, const CtcProblem& problem, const View& grad_loss,
                       const View& loss, const View& log_alpha, bool zero_infinity,
                       const View& gradient);

}  // namespace keel::ops
