// Evenly spaced values. Outputs are contiguous and have one dimension.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// Element i is origin + step * (first + i), computed to about 44 bits. With a base, it is the base
// to that power.
struct RealRange {
  double origin = 0;
  double step = 0;
  int64_t first = 0;
  std::optional<double> base;
};

// Element i is origin + i * (step + numerator / denominator), exactly, rounded toward zero.
// The numerator is below the denominator.
struct IntegerRange {
  int64_t origin = 0;
  int64_t step = 0;
  int64_t numerator = 0;
  int64_t denominator = 1;
};

void fill_range(runtime::Stream& stream, const View& output, const RealRange& range);
void fill_range(runtime::Stream& stream, const View& output, const IntegerRange& range);

}  // namespace keel::ops
