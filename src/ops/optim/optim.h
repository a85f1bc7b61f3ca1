// Fused optimizer steps and the kernels of gradient scaling. Each call takes one contiguous tensor;
// the runtime merges the launches for a list.
#pragma once

#include <optional>
#include <span>
#include <variant>

#include "runtime/stream.h"

namespace keel::ops {

// What all optimizers take. Every view here is one fp32 element.
struct StepOptions {
  double rate = 0;
  std::optional<View> rate_on_device;  // replaces `rate`
  double weight_decay = 0;
  bool maximize = false;
  std::optional<View> grad_scale;  // gradients are divided by it, in place
  std::optional<View> found_inf;   // unless it is zero, the step is skipped
};

// The states are the two moments and, for AMSGrad, the largest second moment.
struct Adam {
  double beta1;
  double beta2;
  double eps;
  bool decoupled_decay;
};

// The state is the momentum buffer, if there is one.
struct Sgd {
  double momentum;
  double dampening;
  bool nesterov;
  bool first_step;
};

// The state is the sum of squares.
struct Adagrad {
  double rate_decay;
  double eps;
};

using Optimizer = std::variant<Adam, Sgd, Adagrad>;

struct StepTensors {
  View parameter;
  View gradient;
  InlineVector<View, 3> states;  // of one type
  std::optional<View> step;      // one fp32 element: the count, this step included
};

void optimizer_step(runtime::Stream& stream, const Optimizer& optimizer, const StepOptions& options,
                    const StepTensors& tensors);

// Multiplies the gradients in place, and sets `found_inf` to 1 if one was not finite.
void unscale(runtime::Stream& stream, std::span<const View> gradients, const View& inverse_scale,
             const View& found_inf);

// GradScaler's rule. `good_steps` is an int32.
void update_scale(runtime::Stream& stream, const View& scale, const View& good_steps,
                  const View& found_inf, double growth, double backoff, int64_t interval);

}  // namespace keel::ops
