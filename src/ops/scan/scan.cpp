#include "ops/scan/scan.h"

#include <algorithm>
#include <bit>

#include "ops/index/walk.h"

namespace keel::ops {
namespace {

using runtime::Scratch;

constexpr int64_t kItems = 4;  // neighbours in a row that one thread takes
constexpr int64_t kMostTiles = 64;
constexpr int64_t kEnoughGroups = 512;
constexpr int64_t kStateWords = 4;

// One level of a scan: of the tensors themselves, or in place of the totals of the level below.
struct Operands {
  View output;
  View input;
  std::optional<View> indices;
  size_t dim = 0;
  bool states = false;  // the last dimension holds the words of a GLSL `State`
};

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
    const int64_t side_by_side = std::min<int64_t>(next_power_of_two(rows.axes()[0].size), 32);
    plan.threads_in_row = std::min(plan.threads_in_row, Walk::kThreads / side_by_side);
  }
  plan.row_groups = ceil_div(rows.count(), Walk::kThreads / plan.threads_in_row);
  const int64_t tiles = ceil_div(length, plan.threads_in_row * kItems);
  // Splitting a row reads it twice and adds two dispatches, so it is done only to fill the device.
  const int64_t worthwhile = std::max<int64_t>(tiles * plan.row_groups / kEnoughGroups, 4);
  plan.tiles = std::min({tiles, worthwhile, kMostTiles});
  plan.segments = ceil_div(tiles, plan.tiles);
  return plan;
}

void scan_level(runtime::Stream& stream, Scan kind, DType from, DType to, const Operands& level) {
  const View& input = level.input;
  const size_t dim = level.dim;
  const Dims* index_strides = level.indices ? &level.indices->strides : nullptr;
  Dims starts = row_starts(input, dim);
  if (level.states) starts.back() = 1;
  Walk rows(starts, {&input.strides, &level.output.strides, index_strides});
  const Plan plan = plan_for(rows.merge_in_memory_order(), input.sizes[dim], input.strides[dim]);
  codegen::Variant variant = rows.variant("ops/scan/scan.comp");
  variant.dtype("X", from).dtype("Y", to).define("KIND", static_cast<int64_t>(kind));
  variant.define("ITEMS", kItems);

  const auto pass = [&](const std::optional<View>& totals, bool last) {
    runtime::Launch launch = stream.launch(variant);
    launch.reads(input);
    if (last) {
      launch.writes(level.output).writes(level.indices).reads(totals);
    } else {
      launch.i64(0).i64(0).writes(totals);
    }
    launch.u32(level.states).u32(rows.count()).u32(input.sizes[dim]);
    launch.u32(std::countr_zero(static_cast<uint64_t>(plan.threads_in_row)));
    launch.u32(plan.rows_adjacent).u32(plan.tiles).divisor(plan.segments).u32(input.strides[dim]);
    launch.u32(level.output.strides[dim]).u32(level.indices ? (*index_strides)[dim] : 0);
    rows.append_to(launch).cost(32 * input.numel()).dispatch(plan.row_groups * plan.segments);
  };
  if (plan.segments == 1) return pass(std::nullopt, true);
  const Scratch totals = stream.scratch(DType::I32, {rows.count(), plan.segments, kStateWords});
  pass(totals.view(), false);
  scan_level(stream, kind, from, to,
             {.output = totals.view(), .input = totals.view(), .dim = 1, .states = true});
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
  const View& source = direct ? input : output;
  scan_level(stream, kind, source.dtype, output.dtype,
             {.output = output, .input = source, .indices = indices, .dim = dim});
}

}  // namespace keel::ops
