#pragma once

#include "runtime/stream.h"

namespace keel::ops {

// Makes `result` fail unless all of a contiguous real view lies between 0 and 1. Asking the device
// now would stall every step of training.
void check_probabilities(runtime::Stream& stream, const View& values, const View& result);

}  // namespace keel::ops
