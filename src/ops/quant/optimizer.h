// The steps of bitsandbytes' optimizers, whose states may be 8-bit codes.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

inline constexpr int64_t kStateBlockSize = 256;

// fp32 values, or with `scales` and `table` the 8-bit codes of blocks.h.
struct BlockwiseState {
  View values;
  std::optional<View> scales;
  std::optional<View> table;
};

struct BlockwiseStep {
  std::string_view rule;  // adam, ademamix, momentum, lion, rmsprop or adagrad
  std::array<double, 3> betas;
  double alpha;
  double eps;
  double rate;
  double weight_decay;
  double gradient_scale;
  int64_t step;  // from 1
};

// The views are contiguous and of one size, and the states are all of one kind. Adam has its two
// moments, AdEMAMix its fast, slow and second ones, and the others one state. Throws BadValue for
// another rule or number of states.
void blockwise_step(runtime::Stream& stream, const BlockwiseStep& step, const View& parameter,
                    const View& gradient, std::span<const BlockwiseState> states);

}  // namespace keel::ops
