#include "ops/conv/implicit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "gpu/capabilities.h"
#include "ops/conv/packing.h"
#include "ops/tile/output.h"
#include "ops/tile/plan.h"

namespace keel::ops {
namespace {

// The widest piece of any core, and the run of pixels that implicit.comp interleaves.
constexpr int64_t kWidestPiece = 8;
constexpr int64_t kPixelRun = 32;

// The windows and taps that a thread holds while it gathers.
constexpr int64_t kCorrelationRegisters = 8;
constexpr int64_t kGradientRegisters = 20;

// Each gathered element costs instructions and registers, so tall tiles do best: their rows share
// the gathered columns. In a correlation, all of a thread's elements come from one column.
constexpr auto kCorrelationTiles = std::to_array<TileCandidate>({
    {{128, 128, 16, 8, 8, 2}, 0.9, 1},
    {{128, 64, 8, 8, 8, 2}, 0.8, 3},
    {{64, 128, 8, 8, 8, 2}, 0.7, 3},
    {{64, 64, 8, 8, 4, 2}, 0.65, 6},
    {{32, 128, 8, 4, 8, 2}, 0.5, 5},
    {{32, 32, 32, 4, 4, 1}, 0.3, 6},
});

constexpr auto kGradientTiles = std::to_array<TileCandidate>({
    {{128, 64, 8, 8, 8, 2}, 0.75, 3},
    {{64, 128, 16, 8, 8, 2}, 0.72, 2},
    {{64, 128, 8, 8, 8, 2}, 0.6, 3},
    {{64, 64, 16, 8, 8, 2}, 0.62, 4},
    {{64, 64, 8, 8, 8, 2}, 0.52, 6},
    {{32, 256, 16, 8, 8, 1}, 0.56, 2},
    {{32, 128, 8, 4, 8, 2}, 0.35, 5},
    {{32, 32, 8, 4, 4, 2}, 0.25, 12},
});

// On matrix cores a thread's sums leave too few registers to gather the largest tiles, above all
// when its elements come one by one.
constexpr auto kWideMatrixTiles = std::to_array<TileCandidate>({
    {{128, 128, 32, 64, 64, 1}, 0.7, 2},
    {{192, 128, 64, 48, 64, 1}, 0.7, 1},
    {{128, 192, 64, 64, 48, 1}, 0.68, 1},
    {{128, 128, 64, 64, 32, 1}, 0.6, 1},
    {{96, 128, 32, 48, 64, 1}, 0.62, 2},
    {{256, 64, 32, 64, 64, 1}, 0.58, 2},
    {{64, 192, 64, 32, 48, 1}, 0.48, 1},
    {{128, 64, 32, 64, 32, 1}, 0.42, 3},
    {{64, 64, 32, 32, 32, 1}, 0.34, 4},
});

constexpr auto kNarrowMatrixTiles = std::to_array<TileCandidate>({
    {{128, 64, 32, 32, 32, 1}, 0.17, 1},
    {{64, 128, 32, 32, 32, 1}, 0.1, 1},
    {{64, 64, 32, 32, 32, 1}, 0.085, 2},
});

std::span<const TileCandidate> matrix_tiles_for(bool wide) {
  if (wide) return kWideMatrixTiles;
  return kNarrowMatrixTiles;
}

bool is_aligned(const View& view, int64_t width) {
  return view.is_aligned(width * size_of(view.dtype));
}

struct Prepared {
  TilePlan plan;
  Packing packing;
  runtime::Scratch filter;
};

// The product's columns are what is contiguous in the target: pixels, or else channels. Tiles are
// chosen as if `copies` such products shared the device.
Prepared prepare(runtime::Stream& stream, const Correlation& c, int64_t copies, bool may_split) {
  const int64_t channels = round_up(c.outputs(), kWidestPiece);
  const int64_t pixels = round_up(c.pixels(), kPixelRun);
  TilePlan plan =
      plan_tiles({.family = "convolution",
                  .dtype = c.source.dtype,
                  .m = c.target_last ? pixels : channels,
                  .n = c.target_last ? channels : pixels,
                  .k = c.terms(),
                  .batch = c.groups() * copies,
                  .a_along_k = c.target_last,
                  .b_along_k = c.source_last && !c.target_last,
                  .may_split = may_split && flatten_positions(c.target),
                  .shared_bytes_per_line = 4,
                  .loader_registers = kCorrelationRegisters,
                  .fma_candidates = kCorrelationTiles,
                  .matrix_candidates = matrix_tiles_for(c.has_wide_source(kWidestPiece))},
                 stream.capabilities());
  plan.problem.batch = c.groups();
  Packing packing{.dtype = c.source.dtype, .outputs = channels};
  if (!prefers_few_variants(stream.capabilities())) {
    if (c.source_last && c.inputs() % plan.width == 0) packing.inputs = plan.width;
    if (c.inputs() % plan.shape.k == 0) packing.inputs = plan.shape.k;
  }
  return {plan, packing, pack_filter(stream, c, packing)};
}

// `written` is the target, or all the partial sums of which the target is the first.
void launch_product(runtime::Stream& stream, const Correlation& c, const Prepared& prepared,
                    const View& written) {
  const TilePlan& plan = prepared.plan;
  const bool special = !prefers_few_variants(stream.capabilities());
  const bool wide_source =
      special && c.has_wide_source(plan.width) && is_aligned(c.source, plan.width);
  codegen::Variant variant = plan.variant("ops/conv/implicit.comp", !c.target_last || wide_source,
                                          c.target_last || wide_source);
  define_geometry(variant, c, stream.capabilities());
  const bool wide_target = special && c.has_wide_target(4) && is_aligned(c.target, 4);
  variant.dtype("OUT", c.target.dtype)
      .define("OUT_WIDE", wide_target)
      .define("SOURCE_LAST", c.source_last)
      .define("TARGET_LAST", c.target_last)
      .define("TAP_RUN", prepared.packing.inputs);
  to_u32(written.extent());
  stream.launch(variant)
      .reads(c.source)
      .reads(prepared.filter.view())
      .reads(c.bias.value_or(c.source))
      .writes(written)
      .fuses_output(written, wide_target ? 4 : 1)
      .arg(Geometry(c))
      .arg(plan.grid())
      .u32(c.pixels())
      .u32(prepared.filter.view().numel())
      .cost(c.flops())
      .dispatch(plan.groups());
}

void correlate_in_splits(runtime::Stream& stream, const Correlation& c, const Prepared& prepared) {
  ProductOutput output{.target = *flatten_positions(c.target)};
  if (c.bias) output.addend = c.bias->unsqueeze(1).expand(output.target.sizes);
  if (c.target_last) {
    output.target = output.target.transpose(1, 2);
    if (c.bias) output.addend = output.addend->transpose(1, 2);
  }
  const int64_t channels = c.target.sizes[1];
  const int64_t pixel = c.target_last ? channels : 1;
  const Dims dense_strides{channels * c.plane(), c.target_last ? 1 : c.plane(),
                           c.positions(1) * c.positions(2) * pixel, c.positions(2) * pixel, pixel};
  with_splits(stream, prepared.plan.splits, output, [&](const ProductOutput& partials) {
    Correlation first = c;
    first.bias.reset();
    first.target = {partials.target.data, DType::F32, c.target.sizes, dense_strides};
    launch_product(stream, first, prepared, partials.target);
  });
}

TilePlan plan_gradient(const Correlation& c, const gpu::Capabilities& capabilities) {
  constexpr int64_t kThreadsPerUnit = 512;
  constexpr int64_t kShortestSplit = 128;
  TileProblem problem{.family = "filter_gradient",
                      .dtype = c.source.dtype,
                      .m = c.outputs(),
                      .n = c.terms(),
                      .k = c.pixels(),
                      .batch = c.groups(),
                      .a_along_k = !c.target_last,
                      .b_along_k = !c.source_last,
                      .may_split = true,
                      .loader_registers = kGradientRegisters};
  if (!c.source_last && !c.is_pointwise()) problem.fma_candidates = kGradientTiles;
  problem.matrix_candidates =
      matrix_tiles_for(c.has_wide_source(kWidestPiece) && c.has_wide_target(kWidestPiece));
  TilePlan plan = plan_tiles(problem, capabilities);
  // With a single tile no element is read twice, so only many threads can hide memory's latency.
  if (plan.splits > 1 && plan.groups() == plan.splits) {
    const int64_t wanted = std::max<int64_t>(kThreadsPerUnit / plan.threads, 1) *
                           std::max(capabilities.compute_units, 1U);
    const int64_t length = std::max(ceil_div(problem.k, wanted), kShortestSplit);
    plan.k_per_split = std::min(plan.k_per_split, round_up(length, plan.shape.k));
    plan.splits = ceil_div(problem.k, plan.k_per_split);
  }
  return plan;
}

}  // namespace

void correlate_implicit(runtime::Stream& stream, std::span<const Correlation> phases) {
  std::vector<Prepared> prepared;
  prepared.reserve(phases.size());
  double flops = 0;
  for (const Correlation& c : phases) flops += c.flops();
  for (const Correlation& c : phases) {
    prepared.push_back(prepare(stream, c, std::llround(flops / c.flops()), phases.size() == 1));
  }
  if (prepared[0].plan.splits > 1) {
    correlate_in_splits(stream, phases[0], prepared[0]);
    return;
  }
  const runtime::Siblings siblings;
  for (size_t i = 0; i < phases.size(); ++i) {
    launch_product(stream, phases[i], prepared[i], phases[i].target);
  }
}

void filter_gradient_implicit(runtime::Stream& stream, const Correlation& c) {
  const TilePlan plan = plan_gradient(c, stream.capabilities());
  const bool special = !prefers_few_variants(stream.capabilities());
  codegen::Variant variant =
      plan.variant("ops/conv/implicit_gradient.comp",
                   special && c.has_wide_target(plan.width) && is_aligned(c.target, plan.width),
                   special && c.has_wide_source(plan.width) && is_aligned(c.source, plan.width));
  define_geometry(variant, c, stream.capabilities());
  variant.define("SOURCE_LAST", c.source_last).define("TARGET_LAST", c.target_last);
  with_splits(stream, plan.splits, {.target = filter_matrix(c)}, [&](const ProductOutput& output) {
    define_output(variant, output, plan.unrolls_stores());
    runtime::Launch launch = stream.launch(variant);
    bind_output(launch, output);
    launch.reads(c.source)
        .reads(c.target)
        .arg(Geometry(c))
        .arg(plan.grid())
        .u32(c.groups())
        .cost(c.flops())
        .dispatch(plan.groups());
  });
}

}  // namespace keel::ops
