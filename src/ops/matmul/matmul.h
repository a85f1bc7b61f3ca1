// Matrix products.
#pragma once

#include "memory/view.h"
#include "ops/tile/output.h"
#include "runtime/stream.h"

namespace keel::ops {

// Multiplies `a` [batch, m, k] by `b` [batch, k, n], which have one real type and any strides. The
// target may have another real type, and must not overlap them. Any size may be 0.
void matmul(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output);

// The same for integers, in wrapping arithmetic. The target may be wider than the operands.
void integer_matmul(runtime::Stream& stream, const View& a, const View& b, const View& target);

}  // namespace keel::ops
