// Matrix products.
#pragma once

#include "memory/view.h"
#include "ops/tile/output.h"
#include "runtime/stream.h"

namespace keel::ops {

// Multiplies `a` [batch, m, k] by `b` [batch, k, n], which have one type and any strides. Any size
// may be 0. The target must not overlap them, and may have another type of the same kind. Integers
// wrap, and take no addend or scale.
void matmul(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output);

}  // namespace keel::ops
