// A few rows times a large matrix, as in decoding. The time is that of reading the matrix once.
#pragma once

#include "memory/view.h"
#include "ops/tile/output.h"
#include "runtime/stream.h"

namespace keel::ops {

inline constexpr int64_t kMostFewRows = 8;

// `a` is [batch, m, k] and `b` is [batch, n, k], both real and not empty.
void multiply_few_rows(runtime::Stream& stream, const View& a, const View& b,
                       const ProductOutput& output);

}  // namespace keel::ops
