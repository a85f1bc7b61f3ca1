// Matrix cores take eight neighbouring elements at a time, and gathering those one by one is
// several times slower than first copying a tensor to the channels-last format.
#pragma once

#include <optional>
#include <span>

#include "ops/conv/correlation.h"

namespace keel::ops {

// The channels of a group in the copy of a source. Any beyond the source's own are zeros.
struct Repacking {
  int64_t width = 0;  // of a piece
  int64_t channels = 0;
  // They hold a whole row of the filter's window, so that a few channels still fill their pieces.
  bool folds_rows = false;
};

// Nothing if the phases, which share their source, are better off with it as it is.
std::optional<Repacking> plan_repacking(std::span<const Correlation> phases,
                                        const gpu::Capabilities& capabilities);

void correlate_repacked(runtime::Stream& stream, std::span<const Correlation> phases,
                        const Repacking& repacking);

void filter_gradient_repacked(runtime::Stream& stream, const Correlation& correlation,
                              const Repacking& repacking);

}  // namespace keel::ops
