#include "ops/scan/scan.h"

#include <algorithm>
#include <bit>

#include "ops/index/walk.h"

namespace keel::ops {
namespace {

using runtime::Scratch;

// Neighbours in a row that one thread takes.
constexpr int64_t kItems = 4;
// A segment's tiles are joined one after another, so this bounds the rounding error.
constexpr int64_t kMostTiles = 64;
// Fewer tiles than this take less time than the dispatches that splitting a row adds.
constexpr int64_t kFewestTiles = 4;
// Workgroups that fill a large GPU.
constexpr int64_t kEnoughGroups = 512;
// Neighbouring rows whose elements make a cache line.
constexpr int64_t kRowsSideBySide = 32;
// The size of an encoded `State` of scan_states.glsl.
constexpr int64_t kStateWords = 4;

// A workgroup takes one segment of several rows, a tile at a time.
struct Plan {
  int64_t threads_in_row = 0;
  bool rows_adjacent = false;  // neighbouring threads take different rows
  int64_t row_groups = 0;
  int64_t tiles = 0;  // in a segment
  int64_t segments = 0;
};

Plan plan_for(Walk& rows, int64_t length, int64_t stride) {
  Plan plan;
  plan.threads_in_row = std::min(next_power_of_two(ceil_div(length, kItems)), Walk::kThreads);
  plan.rows_adjacent = !rows.axes().empty() && rows.axes()[0].strides[0] < stride;
  if (plan.rows_adjacent) {
    const int64_t side_by_side = std::min(next_power_of_two(rows.axes()[0].size), kRowsSideBySide);
    plan.threads_in_row = std::min(plan.threads_in_row, Walk::kThreads / side_by_side);
  }
  plan.row_groups = ceil_div(rows.count(), Walk::kThreads / plan.threads_in_row);
  const int64_t tiles = ceil_div(length, plan.threads_in_row * kItems);
  // Splitting a row reads it twice, so it is done only to fill the device.
  const int64_t worthwhile = std::max(tiles * plan.row_groups / kEnoughGroups, kFewestTiles);
  plan.tiles = std::min({tiles, worthwhile, kMostTiles});
  plan.segments = ceil_div(tiles, plan.tiles);
  return plan;
}

// `totals` is [row, segment, word].
void build_tree(runtime::Stream& stream, Scan kind, DType dtype, const View& totals) {
  constexpr int64_t kThreads = 64;
  constexpr int64_t kNodes = 16;  // as many states as fit in any GPU's registers
  const int64_t segments = totals.sizes[1];
  // No segment needs a node that covers the last one.
  for (int64_t spacing = 1; 2 * spacing < segments; spacing *= kNodes) {
    const int64_t threads_in_row = ceil_div(segments / spacing, kNodes);
    const int64_t count = totals.sizes[0] * threads_in_row;
    stream
        .launch(codegen::Variant("ops/scan/scan_tree.comp", kThreads)
                    .dtype("Y", dtype)
                    .define("KIND", static_cast<int64_t>(kind))
                    .define("NODES", kNodes))
        .updates(totals)
        .u32(segments)
        .u32(spacing)
        .u32(count)
        .divisor(threads_in_row)
        .cost(static_cast<double>(count * kNodes))
        .dispatch(ceil_div(count, kThreads));
  }
}

void scan_rows(runtime::Stream& stream, Scan kind, const View& output, const View& input,
               size_t dim, const std::optional<View>& indices) {
  const Dims* index_strides = indices ? &indices->strides : nullptr;
  Walk rows(row_starts(input, dim), {&input.strides, &output.strides, index_strides});
  const Plan plan = plan_for(rows.merge_in_memory_order(), input.sizes[dim], input.strides[dim]);
  codegen::Variant variant = rows.variant("ops/scan/scan.comp");
  variant.dtype("X", input.dtype).dtype("Y", output.dtype);
  variant.define("KIND", static_cast<int64_t>(kind)).define("ITEMS", kItems);

  const auto pass = [&](const std::optional<View>& totals, bool last) {
    runtime::Launch launch = stream.launch(variant);
    launch.reads(input);
    if (last) {
      launch.writes(output).writes(indices).reads(totals);
    } else {
      launch.i64(0).i64(0).writes(totals);
    }
    launch.u32(rows.count()).u32(input.sizes[dim]);
    launch.u32(std::countr_zero(static_cast<uint64_t>(plan.threads_in_row)));
    launch.u32(plan.rows_adjacent).u32(plan.tiles).divisor(plan.segments).u32(input.strides[dim]);
    launch.u32(output.strides[dim]).u32(indices ? (*index_strides)[dim] : 0);
    rows.append_to(launch).cost(32 * input.numel()).dispatch(plan.row_groups * plan.segments);
  };
  if (plan.segments == 1) return pass(std::nullopt, true);
  const Scratch totals = stream.scratch(DType::I32, {rows.count(), plan.segments, kStateWords});
  pass(totals.view(), false);
  build_tree(stream, kind, output.dtype, totals.view());
  pass(totals.view(), true);
}

}  // namespace

void scan(runtime::Stream& stream, Scan kind, const View& output, const View& input, size_t dim,
          const std::optional<View>& indices) {
  if (input.numel() == 0) return;
  check_reach(input);
  check_reach(output);
  if (indices) check_reach(*indices);
  const bool widens = output.dtype == DType::I64 && !is_real(input.dtype) &&
                      size_of(input.dtype) < size_of(DType::I64);
  const bool direct = widens || input.dtype == output.dtype;
  if (!direct) stream.copy(output, input);
  scan_rows(stream, kind, output, direct ? input : output, dim, indices);
  // Sums of exponentials are rescaled as they go, and that rounding can step back.
  if (kind == Scan::LogSumExp) scan_rows(stream, Scan::Max, output, output, dim, std::nullopt);
}

}  // namespace keel::ops
