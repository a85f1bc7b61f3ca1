#pragma once

#include "runtime/stream.h"

namespace keel::ops {

// Makes the next synchronisation raise if any of the integers is zero as a `compute`.
void check_divisors(runtime::Stream& stream, const View& divisors, DType compute);

}  // namespace keel::ops
