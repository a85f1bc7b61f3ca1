// Copies whose pattern follows from the coordinates alone. They take any dtype.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>

#include "runtime/stream.h"

namespace keel::ops {

// Fills output.select(dim, i) from a view like `item` that starts at starts[i], with one gather.
// Returns false, having done nothing, unless all of them lie within reach in one block.
bool stack_from_one_block(runtime::Stream& stream, const View& output, size_t dim, const View& item,
                          std::span<const memory::Pointer> starts);

void flip(runtime::Stream& stream, const View& output, const View& input,
          std::bitset<kMaxRank> dims);

// Keeps the elements with lowest <= column - row <= highest, and makes the rest zero. Rows are
// dimension `row_dim` and columns the next. `output` may be `input`.
void keep_diagonals(runtime::Stream& stream, const View& output, const View& input, size_t row_dim,
                    int64_t lowest, int64_t highest);

}  // namespace keel::ops
