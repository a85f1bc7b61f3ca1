// Winograd's minimal filtering: patches and filters are transformed so that a correlation becomes
// one matrix product for each of a few points, with far fewer multiplications in all.
#pragma once

#include "gpu/capabilities.h"
#include "ops/conv/correlation.h"

namespace keel::ops {

// The side of the patch of outputs that is fastest, or 0 if the plain sum is, or is required.
int64_t choose_winograd_patch(const Correlation& correlation,
                              const gpu::Capabilities& capabilities);

void correlate_winograd(runtime::Stream& stream, const Correlation& correlation, int64_t patch);

void filter_gradient_winograd(runtime::Stream& stream, const Correlation& correlation,
                              int64_t patch);

}  // namespace keel::ops
