#pragma once

#include <functional>

#include "runtime/stream.h"

namespace keel::ops {

// Calls `divide`, which writes `results`. They fail if any of the integers is zero as a `compute`.
void with_checked_divisors(runtime::Stream& stream, const View& divisors, DType compute,
                           const View& results, const std::function<void()>& divide);

}  // namespace keel::ops
