// Products in which tiles would be mostly empty, and those of integers: one dot product at a time.
#pragma once

#include "memory/view.h"
#include "ops/tile/output.h"
#include "runtime/stream.h"

namespace keel::ops {

// `a` is [batch, m, k] and `b` is [batch, n, k]; only k may be 0. Integers ignore all of `output`
// but its target.
void multiply_by_dots(runtime::Stream& stream, const View& a, const View& b,
                      const ProductOutput& output);

}  // namespace keel::ops
