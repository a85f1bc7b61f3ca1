// Copies whose pattern follows from the coordinates alone. They take any dtype.
#pragma once

#include <bitset>
#include <cstdint>

#include "runtime/stream.h"

namespace keel::ops {

void flip(runtime::Stream& stream, const View& output, const View& input,
          std::bitset<kMaxRank> dims);

// Keeps the elements with lowest <= column - row <= highest, and makes the rest zero. Rows are
// dimension `row_dim` and columns the next. `output` may be `input`.
void keep_diagonals(runtime::Stream& stream, const View& output, const View& input, size_t row_dim,
                    int64_t lowest, int64_t highest);

}  // namespace keel::ops
