// Reductions of a tensor that is beyond a kernel's reach.
#pragma once

#include "ops/reduce/reduce.h"

namespace keel::ops {

// Takes reduce()'s arguments, and says whether they needed it and could be parted.
bool reduces_in_halves(runtime::Stream& stream, Reduction kind, const View& input,
                       const View& output, const ReduceOptions& options);

}  // namespace keel::ops
