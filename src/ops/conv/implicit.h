// Correlations as matrix products on the tile library, with the source's windows gathered on the
// fly.
#pragma once

#include <span>

#include "ops/conv/correlation.h"

namespace keel::ops {

// The phases write different elements, and run side by side.
void correlate_implicit(runtime::Stream& stream, std::span<const Correlation> phases);

void filter_gradient_implicit(runtime::Stream& stream, const Correlation& correlation);

}  // namespace keel::ops
