// Products whose groups have sizes that only the device knows, as in a mixture of experts.
#pragma once

#include "memory/view.h"
#include "ops/matmul/matmul.h"
#include "runtime/stream.h"

namespace keel::ops {

// `ends` is a dense int32 vector, of where each group ends along the dimension that is divided. One
// that is out of order or of range raises BadIndex at the next synchronisation. The factors are
// real and have any strides.

// Each group of the rows of `a` [m, k] times its matrix of `b` [groups, k, n], into `target` [m,
// n]. Rows past the last group give zeros.
void matmul_by_rows(runtime::Stream& stream, const View& a, const View& b, const View& ends,
                    const View& target, Precision precision);

// `a` [m, k] times `b` [k, n], summed over each group of k, into `target` [groups, m, n].
void matmul_by_depth(runtime::Stream& stream, const View& a, const View& b, const View& ends,
                     const View& target, Precision precision);

}  // namespace keel::ops
