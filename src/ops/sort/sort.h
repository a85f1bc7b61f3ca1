// Sorting and searching.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// A stable sort along `dim`, of any dtype and on any strides. NaN is the greatest value, and -0
// equals 0. `indices` is int32 or int64. Outputs that are shorter than the input along `dim` get
// only the first elements, which costs less. They must not overlap the input.
void sort(runtime::Stream& stream, const View& input, size_t dim, bool descending,
          const std::optional<View>& values, const View& indices);

// What to find out about a value, in the order of search.comp.
enum class Search : uint8_t {
  Left,     // how many elements are less, as int32 or int64
  Right,    // how many are not greater
  Present,  // whether one is equal, as a bool
};

// Looks up each of `values` in its row of `sorted`, which is [rows, length]. All are dense.
void search_sorted(runtime::Stream& stream, const View& output, const View& sorted,
                   const View& values, Search search);

}  // namespace keel::ops
