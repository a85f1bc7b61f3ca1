#include "ops/quant/weights.h"

#include <algorithm>
#include <array>
#include <bit>

#include "gpu/capabilities.h"
#include "ops/matmul/few_rows.h"
#include "ops/quant/blocks.h"
#include "ops/tile/budget.h"
#include "ops/tile/plan.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// A weight is decoded once for each row of tiles, so tall tiles do best. So do deep ones, which use
// whole sectors of codes. The first four efficiencies are from an H100.
constexpr auto kMatrixTiles = std::to_array<TileCandidate>({
    {{256, 96, 64, 64, 48, 1}, 1.03, 1},
    {{192, 128, 64, 48, 64, 1}, 1.0, 1},
    {{256, 128, 32, 64, 64, 1}, 0.8, 1},
    {{128, 128, 32, 64, 64, 1}, 0.84, 2},
    {{128, 64, 32, 64, 32, 1}, 0.6, 3},
    {{64, 64, 64, 32, 32, 1}, 0.45, 4},
    {{32, 32, 64, 16, 16, 1}, 0.2, 5},
    {{16, 32, 128, 16, 16, 1}, 0.11, 4},
});
constexpr int64_t kLoaderRegisters = 8;
constexpr int64_t kTableBytesPerLine = 2;  // 64 bytes, in the smallest tile

int64_t log2_of(int64_t power) { return std::countr_zero(static_cast<uint64_t>(power)); }

void define_weights(codegen::Variant& variant, const Weights& weights) {
  variant.define("FORMAT", static_cast<int64_t>(weights.format))
      .dtype("SCALE", weights.scales.dtype);
}

void bind_weights(runtime::Launch& launch, const Weights& weights) {
  to_u32(weights.rows * weights.columns);
  launch.reads(weights.codes).reads(weights.scales).reads(weights.table);
  launch.u32(weights.rows).u32(weights.columns);
  launch.u32(log2_of(weights.block_size)).u32(log2_of(weights.words));
}

void multiply_by_tiles(runtime::Stream& stream, const View& input, Weights weights, bool forward,
                       const ProductOutput& output) {
  // Many tiles read each scale. In fp32, all of them take an eighth of the codes' memory.
  std::optional<runtime::Scratch> scales;
  if (const std::optional<NestedScales>& nested = weights.nested) {
    scales = stream.scratch(DType::F32, {weights.scales.numel()});
    dequantize(stream, {weights.scales, nested->scales, nested->table, kNestedBlockSize},
               scales->view(), nested->offset);
    weights.scales = scales->view();
  }
  const TileProblem problem{.family = "quantized",
                            .dtype = input.dtype,
                            .m = input.sizes[1],
                            .n = forward ? weights.rows : weights.columns,
                            .k = input.sizes[2],
                            .b_along_k = forward,
                            .may_split = true,
                            .shared_bytes_per_line = kTableBytesPerLine,
                            .loader_registers = kLoaderRegisters,
                            .matrix_candidates = kMatrixTiles};
  const TilePlan plan = plan_tiles(problem, stream.capabilities());
  to_u32(input.numel());
  with_splits(stream, plan.splits, output, [&](const ProductOutput& part) {
    codegen::Variant variant =
        plan.variant("ops/quant/quantized_matmul.comp", problem.k % plan.width == 0,
                     weights.columns % plan.width == 0);
    define_output(variant, part, plan.unrolls_stores());
    define_weights(variant, weights);
    runtime::Launch launch = stream.launch(variant);
    bind_output(launch, part);
    bind_weights(launch, weights);
    launch.reads(input).arg(plan.grid()).cost(plan.flops()).dispatch(plan.groups());
  });
}

// The elements in 16 bytes of codes.
int64_t run_of(const Weights& weights) { return weights.format == WeightFormat::Bytes ? 16 : 32; }

bool has_few_rows(const View& input, const Weights& weights) {
  return input.sizes[1] <= overridable("quantized.most_few_rows", kMostFewRows) &&
         weights.columns % run_of(weights) == 0;
}

int64_t most_rows_at_once(const gpu::Capabilities& capabilities) {
  return capabilities.registers > kFewRegisters ? 4 : 2;
}

void multiply_by_runs(runtime::Stream& stream, const View& input, const Weights& weights,
                      const ProductOutput& output) {
  constexpr int64_t kThreads = 128;
  const int64_t m = input.sizes[1];
  const int64_t rows = std::min(next_power_of_two(m), most_rows_at_once(stream.capabilities()));
  const int64_t quads = rows == 1 ? 2 : 1;
  const int64_t teams = ceil_div(weights.rows, 4 * quads);
  const int64_t team =
      std::clamp(next_power_of_two(weights.columns / run_of(weights)), rows * quads, kThreads);

  codegen::Variant variant("ops/quant/quantized_few_rows.comp", kThreads);
  variant.dtype("IN", input.dtype)
      .dtype("OUT", output.target.dtype)
      .define("ROWS", rows)
      .define("QUADS", quads)
      .define("NESTED", weights.nested.has_value());
  define_weights(variant, weights);
  runtime::Launch launch = stream.launch(variant);
  bind_output(launch, output);
  launch.fuses_output(output.target, 1);
  bind_weights(launch, weights);
  launch.reads(input);
  if (const std::optional<NestedScales>& nested = weights.nested) {
    launch.reads(nested->scales).reads(nested->table).reads(nested->offset);
  }
  const int64_t bands = ceil_div(m, rows);
  launch.u32(m).u32(bands).u32(team);
  launch.cost(static_cast<double>((8 + (2 * rows)) * bands * weights.rows * weights.columns))
      .dispatch(bands * ceil_div(teams, kThreads / team));
}

}  // namespace

void multiply_forward(runtime::Stream& stream, const View& input, const Weights& weights,
                      const ProductOutput& output) {
  if (has_few_rows(input, weights)) {
    multiply_by_runs(stream, input, weights, output);
  } else {
    multiply_by_tiles(stream, input, weights, true, output);
  }
}

void multiply_backward(runtime::Stream& stream, const View& input, const Weights& weights,
                       const ProductOutput& output) {
  multiply_by_tiles(stream, input, weights, false, output);
}

}  // namespace keel::ops
