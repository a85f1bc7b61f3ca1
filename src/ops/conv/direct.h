// Correlations without a matrix product, for filters with too few channels to fill a tile.
#pragma once

#include <span>

#include "ops/conv/correlation.h"

namespace keel::ops {

// The phases write different elements, and run side by side.
void correlate_direct(runtime::Stream& stream, std::span<const Correlation> phases);

void filter_gradient_direct(runtime::Stream& stream, const Correlation& correlation);

}  // namespace keel::ops
