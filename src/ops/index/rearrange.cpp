#include "ops/index/rearrange.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "ops/index/gather_scatter.h"
#include "ops/index/walk.h"
#include "runtime/reach.h"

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

bool stack_from_one_block(runtime::Stream& stream, const View& output, size_t dim, const View& item,
                          std::span<const memory::Pointer> starts) {
  const auto elsewhere = [&](memory::Pointer start) { return start.block() != item.data.block(); };
  if (std::ranges::any_of(starts, elsewhere)) return false;
  const auto [first, last] = std::ranges::minmax(starts, {}, &memory::Pointer::offset);
  const int64_t bytes = size_of(item.dtype);
  const int64_t extent = ((last.offset() - first.offset()) / bytes) + item.extent();
  const View table = View::contiguous(first, item.dtype, {extent});
  if (!runtime::in_reach(table) || !runtime::in_reach(output)) return false;

  std::vector<uint32_t> offsets;
  offsets.reserve(starts.size());
  Index index{.kind = IndexKind::Offsets};
  for (const memory::Pointer start : starts) {
    offsets.push_back((start.offset() - first.offset()) / bytes);
    index.stride = std::gcd(index.stride, int64_t{offsets.back()});
  }
  const runtime::Scratch uploaded = stream.scratch(DType::U32, {std::ssize(offsets)});
  stream.upload(uploaded.view().data, offsets.data(), std::ssize(offsets) * size_of(DType::U32));
  index.values = {uploaded.view().data, DType::U32, output.sizes, Dims(output.rank(), 0)};
  index.values.strides[dim] = 1;
  gather(stream, output,
         {.op = "stack",
          .table = table,
          .sizes = output.sizes,
          .strides = item.unsqueeze(dim).strides,
          .indices = {index}});
  return true;
}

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
