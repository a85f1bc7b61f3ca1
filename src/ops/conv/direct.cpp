#include "ops/conv/direct.h"

#include <algorithm>
#include <vector>

#include "gpu/capabilities.h"
#include "ops/conv/packing.h"
#include "ops/tile/output.h"

namespace keel::ops {
namespace {

constexpr int64_t kTallestWindow = 7;
constexpr int64_t kMostStagedWeights = 4096;

// What one thread of direct.comp computes.
struct Patch {
  int64_t channels = 1;
  int64_t rows = 1;
  int64_t window = 1;  // the filter rows that share their loads
};

Patch choose_patch(const Correlation& c, const gpu::Capabilities& capabilities) {
  if (prefers_few_variants(capabilities)) return {};
  Patch patch;
  if (c.outputs() > 2) patch.channels = c.outputs() > 8 ? 16 : 4;
  if (c.positions(1) >= 4) patch.rows = 4;
  // A single channel leaves registers free for a taller strip, which shares more of its loads.
  if (patch.channels == 1 && c.stride[1] == 1 && c.taps(1) >= 3 && c.positions(1) >= 24) {
    patch.rows = 8;
  }
  if (patch.rows > 1 && c.step[1] == 1 && c.stride[1] <= 2 && c.taps(1) > c.stride[1] &&
      c.taps(1) <= kTallestWindow) {
    patch.window = c.taps(1);
  }
  return patch;
}

void launch_direct(runtime::Stream& stream, const Correlation& c, const Patch& patch,
                   const View& filter) {
  constexpr int64_t kThreads = 128;
  const int64_t strips = ceil_div(c.positions(1), patch.rows);
  Geometry geometry(c);
  geometry.positions[1] = Divisor(strips);
  geometry.taps[1] = Divisor(c.taps(1) / patch.window);
  // Neighbouring threads take whatever is contiguous.
  const bool across_groups = c.channels_last && c.groups() > 1;
  const int64_t inner_groups = across_groups ? c.groups() : 1;
  const int64_t items = c.pixels() / c.positions(1) * strips * inner_groups;
  const int64_t blocks = ceil_div(c.outputs(), patch.channels);

  const bool staged =
      !across_groups && patch.channels % 4 == 0 && c.terms() * patch.channels <= kMostStagedWeights;
  codegen::Variant variant("ops/conv/direct.comp", kThreads);
  define_geometry(variant, c, stream.capabilities());
  variant.dtype("IN", c.source.dtype)
      .define("CHANNELS", patch.channels)
      .define("ROWS", patch.rows)
      .define("WINDOW", patch.window)
      .define("ROW_STRIDE", patch.window > 1 ? c.stride[1] : 1)
      .define("STAGED_WEIGHTS",
              staged ? round_up(c.terms() * patch.channels, kMostStagedWeights / 4) : 0)
      .define("ACROSS_GROUPS", across_groups);
  stream.launch(variant)
      .reads(c.source)
      .reads(filter)
      .reads(c.bias.value_or(c.source))
      .writes(c.target)
      .fuses_output(c.target, 1)
      .arg(geometry)
      .u32(items)
      .u32(c.positions(1))
      .u32(c.terms())
      .divisor(blocks)
      .divisor(ceil_div(items, kThreads))
      .divisor(inner_groups)
      .cost(c.flops())
      .dispatch(blocks * ceil_div(items, kThreads) * (c.groups() / inner_groups));
}

}  // namespace

void correlate_direct(runtime::Stream& stream, std::span<const Correlation> phases) {
  std::vector<std::pair<Patch, runtime::Scratch>> prepared;
  prepared.reserve(phases.size());
  for (const Correlation& c : phases) {
    const Patch patch = choose_patch(c, stream.capabilities());
    const Packing packing{.outputs = patch.channels, .by_columns = patch.window > 1};
    prepared.emplace_back(patch, pack_filter(stream, c, packing));
  }
  const runtime::Siblings siblings;
  for (size_t i = 0; i < phases.size(); ++i) {
    launch_direct(stream, phases[i], prepared[i].first, prepared[i].second.view());
  }
}

void filter_gradient_direct(runtime::Stream& stream, const Correlation& c) {
  constexpr int64_t kTerms = 9;
  constexpr int64_t kFewestRounds = 8;
  constexpr int64_t kMostRounds = 4096;
  constexpr int64_t kGroupsPerUnit = 8;
  const gpu::Capabilities& capabilities = stream.capabilities();
  const bool software = prefers_few_variants(capabilities);
  const int64_t threads = software ? 8 : 256;
  const int64_t channels = c.target.sizes[1];
  const int64_t lanes = c.channels_last && !software && channels >= 16 ? 32 : 1;
  const int64_t term_blocks = ceil_div(c.terms(), kTerms);
  const int64_t channel_blocks = ceil_div(channels, lanes);

  const int64_t rounds = ceil_div(c.pixels(), threads / lanes);
  const int64_t wanted_splits = ceil_div(kGroupsPerUnit * std::max(capabilities.compute_units, 1U),
                                         term_blocks * channel_blocks);
  const int64_t pixels_per_split =
      std::clamp(ceil_div(rounds, wanted_splits), kFewestRounds, kMostRounds) * (threads / lanes);
  const int64_t splits = ceil_div(c.pixels(), pixels_per_split);
  const runtime::Scratch partials =
      stream.scratch(DType::F32, {splits, c.groups(), c.outputs(), c.terms()});
  to_u32(partials.view().numel());

  codegen::Variant variant("ops/conv/direct_gradient.comp", threads);
  define_geometry(variant, c, capabilities);
  variant.dtype("IN", c.source.dtype).define("TERMS", kTerms).define("LANES", lanes);
  stream.launch(variant)
      .reads(c.source)
      .reads(c.target)
      .writes(partials.view())
      .arg(Geometry(c))
      .u32(c.pixels())
      .u32(pixels_per_split)
      .u32(channels)
      .u32(c.terms())
      .u32(c.channels_last)
      .divisor(term_blocks)
      .divisor(channel_blocks)
      .cost(c.flops())
      .dispatch(splits * channel_blocks * term_blocks);
  sum_splits(stream, partials.view(), {.target = filter_matrix(c)});
}

}  // namespace keel::ops
