#include "ops/sort/sort.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ops/index/walk.h"

namespace keel::ops {
namespace {

using runtime::Launch;
using runtime::Scratch;

constexpr int64_t kLargestTile = 2048;
constexpr int64_t kWays = 4;  // runs that one pass merges

// The twin of KeyFormat in keys.glsl.
struct KeyFormat {
  uint64_t sign = 0;
  uint64_t infinity = 0;
};

KeyFormat key_format(DType dtype) {
  const uint64_t sign = uint64_t{1} << ((8 * size_of(dtype)) - 1);
  switch (dtype) {
    case DType::F16:
      return {sign, 0x7c00};
    case DType::BF16:
      return {sign, 0x7f80};
    case DType::F32:
      return {sign, 0x7f800000};
    case DType::F64:
      return {sign, 0x7ff0000000000000};
    case DType::I8:
    case DType::I16:
    case DType::I32:
    case DType::I64:
      return {sign, 0};
    default:
      return {};
  }
}

// Sorted runs of records, side by side in each row. Each stands for `span` elements of the input,
// but holds no more of them than the output needs.
struct Runs {
  int64_t span = 0;
  int64_t count = 0;
  int64_t length = 0;  // the last may be shorter
  int64_t row_length = 0;
  std::optional<Scratch> records;  // none for a single run, which goes to the outputs
};

class Sorter {
 public:
  Sorter(runtime::Stream& stream, const View& input, size_t dim, const std::optional<View>& values,
         const View& indices)
      : stream_(stream),
        input_(input),
        values_(values),
        indices_(indices),
        dim_(dim),
        wide_(size_of(input.dtype) == 8),
        rows_(row_starts(input, dim),
              {&input.strides, values ? &values->strides : nullptr, &indices.strides}) {
    rows_.merge();
    check_reach(input);
    check_reach(indices);
    if (values) check_reach(*values);
  }

  Runs sort_tiles(bool descending) const {
    const int64_t length = input_.sizes[dim_];
    Runs runs = make_runs(std::min(next_power_of_two(length), kLargestTile));
    const int64_t slots = std::max(runs.span, 2 * Walk::kThreads);
    const int64_t tiles = rows_.count() * runs.count;
    const int64_t span_bits = std::countr_zero(static_cast<uint64_t>(runs.span));
    Launch launch = start(variant("ops/sort/sort_tiles.comp").define("TILE", kLargestTile), runs);
    launch.reads(input_).arg(key_format(input_.dtype)).u32(descending).u32(length).u32(span_bits);
    launch.u32(slots).u32(tiles).divisor(runs.count);
    rows_.append_to(launch).cost(8 * tiles * runs.span * (span_bits + 1) * (span_bits + 1));
    launch.dispatch(ceil_div(tiles, slots / runs.span));
    return runs;
  }

  Runs merge(const Runs& source) const {
    Runs runs = make_runs(source.span * kWays);
    const int64_t count = rows_.count() * source.row_length;
    const int64_t probes = kWays * std::bit_width(static_cast<uint64_t>(source.length));
    Launch launch = start(variant("ops/sort/merge_runs.comp").define("WAYS", kWays), runs);
    launch.reads(source.records->view()).divisor(source.row_length).divisor(source.length);
    rows_.append_to(launch.u32(count)).cost(32 * count * probes);
    launch.dispatch(ceil_div(count, Walk::kThreads));
    return runs;
  }

 private:
  Runs make_runs(int64_t span) const {
    const int64_t length = input_.sizes[dim_];
    Runs runs{.span = span,
              .count = ceil_div(length, span),
              .length = std::min(span, indices_.sizes[dim_])};
    const int64_t whole = runs.count - 1;
    runs.row_length = (whole * runs.length) + std::min(runs.length, length - (whole * span));
    if (runs.count > 1) {
      runs.records = stream_.scratch(DType::I32, {rows_.count(), runs.row_length, wide_ ? 3 : 2});
      check_reach(runs.records->view());
    }
    return runs;
  }

  codegen::Variant variant(const char* shader) const {
    return rows_.variant(shader).define("WIDE", wide_);
  }

  // A launch whose first argument is a GLSL `Target`.
  Launch start(const codegen::Variant& variant, const Runs& target) const {
    Launch launch = stream_.launch(variant);
    if (target.records) {
      launch.writes(target.records->view()).i64(0).i64(0).i64(0);
    } else {
      launch.i64(0).reads(input_).writes(values_).writes(indices_);
    }
    launch.u32(target.row_length).u32(target.length).u32(size_of(input_.dtype));
    launch.u32(size_of(indices_.dtype)).u32(input_.strides[dim_]);
    launch.u32(values_ ? values_->strides[dim_] : 0).u32(indices_.strides[dim_]).u32(0);
    return launch;
  }

  runtime::Stream& stream_;
  const View& input_;
  const std::optional<View>& values_;
  const View& indices_;
  size_t dim_;
  bool wide_;
  Walk rows_;
};

}  // namespace

void sort(runtime::Stream& stream, const View& input, size_t dim, bool descending,
          const std::optional<View>& values, const View& indices) {
  if (indices.numel() == 0) return;
  const Sorter sorter(stream, input, dim, values, indices);
  Runs runs = sorter.sort_tiles(descending);
  while (runs.count > 1) runs = sorter.merge(runs);
}

void search_sorted(runtime::Stream& stream, const View& output, const View& sorted,
                   const View& values, Search search) {
  const int64_t count = values.numel();
  if (count == 0) return;
  check_reach(sorted);
  const int64_t length = sorted.sizes[1];
  stream.launch(codegen::Variant("ops/sort/search.comp", Walk::kThreads))
      .writes(output)
      .reads(sorted)
      .reads(values)
      .arg(key_format(values.dtype))
      .u32(size_of(values.dtype))
      .u32(size_of(output.dtype))
      .u32(length)
      .divisor(count / sorted.sizes[0])
      .u32(count)
      .u32(static_cast<int64_t>(search))
      .cost(32 * count * std::bit_width(static_cast<uint64_t>(length)))
      .dispatch(ceil_div(count, Walk::kThreads));
}

}  // namespace keel::ops
