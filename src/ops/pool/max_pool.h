// Max pooling. All views but `samples` are volumes (planes.h).
#pragma once

#include <optional>

#include "ops/resample/planes.h"
#include "runtime/stream.h"

namespace keel::ops {

struct MaxPooling {
  Axes axes;
  bool adaptive = false;
  // For fractional pooling: contiguous (batch, channel, 2 or 3), in PyTorch's order of axes.
  std::optional<View> samples;
};

void max_pool(runtime::Stream& stream, const MaxPooling& pooling, const View& source,
              const View& target, const View& indices);

// Fails on an index outside its window, which max_pool() never gives. Not for fractional pooling.
void max_pool_backward(runtime::Stream& stream, const MaxPooling& pooling, const View& gradient,
                       const View& indices, const View& result);

}  // namespace keel::ops
