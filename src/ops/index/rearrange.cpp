#include "ops/index/rearrange.h"

#include <algorithm>

#include "ops/index/walk.h"

namespace keel::ops {
namespace {

// The walk is over the output, the input from `input_start`, and a number from `number_start`.
// An element is zero unless its number is below `kept`, modulo 2^32.
void rearrange(runtime::Stream& stream, const View& output, const View& input, Walk walk,
               int64_t input_start, int64_t number_start, int64_t kept) {
  if (walk.count() == 0) return;
  walk.merge_in_memory_order();
  runtime::Launch launch = stream.launch(walk.variant("ops/index/rearrange.comp"));
  launch.writes(output).reads(input).u32(size_of(input.dtype)).u32(input_start);
  launch.arg(static_cast<uint32_t>(number_start)).u32(kept).u32(walk.count());
  walk.append_to(launch).cost(walk.count()).dispatch(walk.groups());
}

}  // namespace

void flip(runtime::Stream& stream, const View& output, const View& input,
          std::bitset<kMaxRank> dims) {
  Dims strides = input.strides;
  int64_t start = 0;
  for (size_t dim = 0; dim < input.rank(); ++dim) {
    if (!dims[dim]) continue;
    start += (input.sizes[dim] - 1) * strides[dim];
    strides[dim] = -strides[dim];
  }
  rearrange(stream, output, input, Walk(input.sizes, {&output.strides, &strides}), start, 0, 1);
}

void keep_diagonals(runtime::Stream& stream, const View& output, const View& input, size_t row_dim,
                    int64_t lowest, int64_t highest) {
  const int64_t rows = input.sizes[row_dim];
  const int64_t columns = input.sizes[row_dim + 1];
  lowest = std::clamp(lowest, -rows, columns);
  highest = std::clamp(highest, lowest - 1, columns);
  Dims diagonal(input.rank(), 0);
  diagonal[row_dim] = -1;
  diagonal[row_dim + 1] = 1;
  rearrange(stream, output, input, Walk(input.sizes, {&output.strides, &input.strides, &diagonal}),
            0, -lowest, highest - lowest + 1);
}

}  // namespace keel::ops
