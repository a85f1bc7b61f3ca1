// Separable linear filters: average pooling and interpolation. All views are volumes (planes.h).
#pragma once

#include <cstdint>

#include "ops/resample/planes.h"
#include "runtime/stream.h"

namespace keel::ops {

// The smooth filters are the antialiased ones.
enum class Filter : uint8_t { Box, AdaptiveBox, Nearest, Linear, Cubic, SmoothLinear, SmoothCubic };

// The backward pass reads a gradient of the target's shape, and writes one of the source's.
enum class Pass : uint8_t { Forward, Backward };

struct Resampling {
  Filter filter;
  Axes axes;
  bool counts_padding = false;  // for Box
  int64_t divisor = 0;          // for Box: replaces each window's size, unless 0
};

void resample(runtime::Stream& stream, const Resampling& resampling, Pass pass, const View& from,
              const View& to);

}  // namespace keel::ops
