// Greedy non-maximum suppression, in memory linear in the number of boxes.
#pragma once

#include <cstdint>

#include "runtime/stream.h"

namespace keel::ops {

// `boxes` is aligned fp32 (count, 4), sorted by falling score, and `order` has their int64 labels.
// Writes the labels of those that are kept to `result`, and waits to return how many there are.
// All views are contiguous.
int64_t suppress_overlaps(runtime::Stream& stream, const View& boxes, const View& order,
                          double threshold, const View& result);

}  // namespace keel::ops
