#include "ops/conv/direct.h"

#include <algorithm>
#include <vector>

#include "gpu/capabilities.h"
#include "ops/conv/packing.h"
#include "ops/tile/budget.h"
#include "ops/tile/output.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// A window's source rows stay in registers, beside the sums of one channel or of several.
constexpr int64_t kTallestWindow = 31;
constexpr int64_t kTallestWindowOfChannels = 7;
// Half of the shared memory that every GPU has.
constexpr int64_t kMostStagedWeights = 4096;

// What one thread computes.
struct Patch {
  int64_t channels = 1;
  int64_t rows = 1;
  int64_t window = 1;  // the filter rows that share their loads
  int64_t groups = 1;  // 4 where one load fetches that many neighbouring groups
};

// A single channel leaves registers free for a taller strip, which shares more of its loads.
int64_t choose_rows(const Correlation& c, int64_t channels) {
  const int64_t height = c.positions(1);
  if (height < 4) return 1;
  if (channels > 1 || c.stride[1] > 1 || c.taps(1) < 3) return 4;
  // The last strip repeats rows of the one before, and those are wasted.
  return std::min<int64_t>({8, 7, 6, 5, 4}, [&](int64_t a, int64_t b) {
    const auto work = [&](int64_t rows) {
      return rows > height ? INT64_MAX : ceil_div(height, rows) * (rows + 4);
    };
    return work(a) < work(b);
  });
}

Patch choose_strip(const Correlation& c, int64_t channels) {
  Patch patch{.channels = channels,
              .rows = std::min(overridable("conv.rows", choose_rows(c, channels)), c.positions(1))};
  if (patch.rows > 1 && c.step[1] == 1 && c.stride[1] <= 2 && c.taps(1) > c.stride[1] &&
      c.taps(1) <= (channels == 1 ? kTallestWindow : kTallestWindowOfChannels)) {
    patch.window = c.taps(1);
  }
  return patch;
}

// Neighbouring threads then take neighbouring groups, and so must find their weights side by side.
bool is_depthwise_last(const Correlation& c) {
  return c.source_last && c.groups() > 1 && c.outputs() == 1;
}

bool has_quads_of_groups(const Correlation& c) {
  const int64_t bytes = 4 * size_of(c.source.dtype);
  return is_depthwise_last(c) && c.target_last && c.inputs() == 1 && c.groups() % 4 == 0 &&
         c.source.is_aligned(bytes) && c.target.is_aligned(bytes);
}

// Neither the rows nor the groups of a patch change the order of a sum.
Patch choose_patch(const Correlation& c, const gpu::Capabilities& capabilities) {
  if (prefers_few_variants(capabilities)) return {};
  if (has_quads_of_groups(c) && c.taps(1) <= kTallestWindowOfChannels &&
      overridable("conv.quads", 1) != 0) {
    Patch patch = choose_strip(c, 1);
    patch.groups = 4;
    if (capabilities.registers <= kFewRegisters) patch.rows = std::min<int64_t>(patch.rows, 4);
    return patch;
  }
  const int64_t most_channels = capabilities.registers <= kFewRegisters ? 8 : 16;
  return choose_strip(c, c.outputs() > 8 ? most_channels : c.outputs() > 2 ? 4 : 1);
}

// The geometry counts strips for positions, and windows for taps, along y.
Geometry geometry_of_strips(const Correlation& c, const Patch& patch) {
  Geometry geometry(c);
  geometry.positions[1] = Divisor(ceil_div(c.positions(1), patch.rows));
  geometry.taps[1] = Divisor(c.taps(1) / patch.window);
  return geometry;
}

int64_t count_strips(const Correlation& c, const Patch& patch) {
  return c.pixels() / c.positions(1) * ceil_div(c.positions(1), patch.rows);
}

codegen::Variant variant_for(const char* shader, int64_t threads, const Correlation& c,
                             const Patch& patch, const gpu::Capabilities& capabilities) {
  codegen::Variant variant(shader, threads);
  define_geometry(variant, c, capabilities);
  return variant.dtype("IN", c.source.dtype)
      .define("GROUPS", patch.groups)
      .define("ROWS", patch.rows)
      .define("WINDOW", patch.window)
      .define("ROW_STRIDE", patch.window > 1 ? c.stride[1] : 1);
}

void launch_direct(runtime::Stream& stream, const Correlation& c, const Patch& patch,
                   const View& filter) {
  constexpr int64_t kThreads = 128;
  // Neighbouring threads take whatever is contiguous.
  const bool across_groups = c.source_last && c.groups() > 1;
  const int64_t inner_groups = across_groups ? c.groups() / patch.groups : 1;
  const int64_t items = count_strips(c, patch) * inner_groups;
  const int64_t blocks = ceil_div(c.outputs(), patch.channels);

  const bool staged =
      !across_groups && patch.channels % 4 == 0 && c.terms() * patch.channels <= kMostStagedWeights;
  codegen::Variant variant =
      variant_for("ops/conv/direct.comp", kThreads, c, patch, stream.capabilities());
  variant.define("CHANNELS", patch.channels)
      .define("STAGED_WEIGHTS",
              staged ? round_up(c.terms() * patch.channels, kMostStagedWeights / 4) : 0)
      .define("ACROSS_GROUPS", across_groups)
      .define("WEIGHTS_ACROSS", is_depthwise_last(c));
  stream.launch(variant)
      .reads(c.source)
      .reads(filter)
      .reads(c.bias.value_or(c.source))
      .writes(c.target)
      .fuses_output(c.target, patch.groups)
      .arg(geometry_of_strips(c, patch))
      .u32(items)
      .u32(c.positions(1))
      .u32(c.terms())
      .divisor(blocks)
      .divisor(ceil_div(items, kThreads))
      .divisor(inner_groups)
      .cost(c.flops())
      .dispatch(blocks * ceil_div(items, kThreads) * (across_groups ? 1 : c.groups()));
}

}  // namespace

void correlate_direct(runtime::Stream& stream, std::span<const Correlation> phases) {
  std::vector<std::pair<Patch, runtime::Scratch>> prepared;
  prepared.reserve(phases.size());
  for (const Correlation& c : phases) {
    const Patch patch = choose_patch(c, stream.capabilities());
    Packing packing{.outputs = patch.channels, .by_columns = patch.window > 1};
    Correlation packed = c;
    if (is_depthwise_last(c)) {
      packed.filter = c.filter.transpose(0, 1);
      packing.outputs = c.groups();
    }
    prepared.emplace_back(patch, pack_filter(stream, packed, packing));
  }
  const runtime::Siblings siblings;
  for (size_t i = 0; i < phases.size(); ++i) {
    launch_direct(stream, phases[i], prepared[i].first, prepared[i].second.view());
  }
}

void filter_gradient_direct(runtime::Stream& stream, const Correlation& c) {
  // Each column of the filter takes registers for its place, and for its sums.
  constexpr int64_t kMostColumns = 9;
  // More sums leave too few threads to hide the latency of their loads.
  constexpr int64_t kMostSums = 28;
  // Fewer rounds than this take less time than adding up the threads' sums.
  constexpr int64_t kFewestRounds = 4;
  // Bounds the rounding error of a thread's sums, and a workgroup's time.
  constexpr int64_t kMostRounds = 512;
  // Channels-last loads are coalesced if this many neighbouring threads take different channels.
  constexpr int64_t kLanes = 32;
  const gpu::Capabilities& capabilities = stream.capabilities();
  const bool software = prefers_few_variants(capabilities);
  const int64_t threads = software ? 8 : 256;
  const Patch patch = software ? Patch{} : choose_strip(c, 1);
  const int64_t all_columns = c.terms() / patch.window;
  const int64_t most_sums =
      overridable("conv.sums", std::min<int64_t>(capabilities.registers / 5, kMostSums));
  const int64_t column_blocks =
      ceil_div(all_columns, std::clamp<int64_t>(most_sums / patch.window, 1, kMostColumns));
  const int64_t columns = software ? kMostColumns : ceil_div(all_columns, column_blocks);
  const int64_t channels = c.target.sizes[1];
  const int64_t lanes = c.target_last && !software && 2 * channels >= kLanes ? kLanes : 1;
  const int64_t channel_blocks = ceil_div(channels, lanes);

  const int64_t strips = count_strips(c, patch);
  const int64_t rounds = ceil_div(strips, threads / lanes);
  const int64_t wanted_groups =
      overridable("conv.groups_per_unit", 8) * std::max(capabilities.compute_units, 1U);
  const int64_t wanted_splits = ceil_div(wanted_groups, column_blocks * channel_blocks);
  const int64_t strips_per_split =
      std::clamp(ceil_div(rounds, wanted_splits), kFewestRounds, kMostRounds) * (threads / lanes);
  const int64_t splits = ceil_div(strips, strips_per_split);
  const runtime::Scratch partials =
      stream.scratch(DType::F32, {splits, c.groups(), c.outputs(), c.terms()});
  to_u32(partials.view().numel());

  stream
      .launch(variant_for("ops/conv/direct_gradient.comp", threads, c, patch, capabilities)
                  .define("OVERLAPS", c.positions(1) % patch.rows != 0)
                  .define("COLUMNS", columns)
                  .define("LANES", lanes))
      .reads(c.source)
      .reads(c.target)
      .writes(partials.view())
      .arg(geometry_of_strips(c, patch))
      .u32(strips)
      .u32(strips_per_split)
      .u32(c.positions(1))
      .u32(channels)
      .u32(all_columns)
      .u32(c.source_last)
      .divisor(column_blocks)
      .divisor(channel_blocks)
      .cost(c.flops())
      .dispatch(splits * channel_blocks * column_blocks);
  sum_splits(stream, partials.view(), {.target = filter_matrix(c)});
}

}  // namespace keel::ops
