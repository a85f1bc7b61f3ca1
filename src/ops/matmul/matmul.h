// Matrix products.
#pragma once

#include "memory/view.h"
#include "ops/tile/output.h"
#include "runtime/stream.h"

namespace keel::ops {

// With Paired, fp32 factors may be rounded to 16 significant bits where that is faster.
enum class Precision : uint8_t { Full, Paired };

// Multiplies `a` [batch, m, k] by `b` [batch, k, n], which have one type and any strides. Any size
// may be 0. The target must not overlap them, and may have another type of the same kind. Integers
// wrap, and take no addend or scale.
void matmul(runtime::Stream& stream, const View& a, const View& b, const ProductOutput& output,
            Precision precision = Precision::Full);

}  // namespace keel::ops
