// Sorting and searching.
#pragma once

#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// A stable sort along `dim`, of any dtype and on any strides. NaN is the greatest value, and -0
// equals 0. `indices` is int32 or int64. Outputs that are shorter than the input along `dim` get
// only the first elements, which costs less. They must not overlap the input.
void sort(runtime::Stream& stream, const View& input, size_t dim, bool descending,
          const std::optional<View>& values, const View& indices);

// For each of `values`, how many of the same row of `sorted` are less, or with `right` not greater.
// All are dense, and `sorted` is [rows, length]. `output` is int32 or int64.
void search_sorted(runtime::Stream& stream, const View& output, const View& sorted,
                   const View& values, bool right);

}  // namespace keel::ops
