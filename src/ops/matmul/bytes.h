// Products of int8 matrices, on the tile library.
#pragma once

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// `a` is [batch, m, k] and `b` is [batch, n, k], and neither is empty. The target is int32.
void multiply_bytes(runtime::Stream& stream, const View& a, const View& b, const View& target);

}  // namespace keel::ops
