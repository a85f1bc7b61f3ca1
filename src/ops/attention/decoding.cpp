#include "ops/attention/decoding.h"

#include <algorithm>
#include <array>

#include "gpu/capabilities.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

using runtime::Launch;

// Each query reads the keys for itself. Beyond this many, a tile that shares them is faster.
constexpr int64_t kMostQueries = 4;
constexpr int64_t kThreads = 256;
constexpr int64_t kGroupsPerUnit = 4;
// A split costs a second dispatch, in whose time a workgroup gets through about this many keys.
constexpr int64_t kFewestKeysInASplit = 192;

// Appends a GLSL `Strided`, after its address.
void bind_strides(Launch& launch, const std::optional<View>& view) {
  std::array<uint32_t, 4> strides{};
  for (size_t dim = 0; view && dim < strides.size(); ++dim) {
    if (view->sizes[dim] > 1) strides.at(dim) = to_u32(view->strides[dim]);
  }
  launch.arg(strides);
}

bool has_aligned_quads(const View& view) {
  for (size_t dim = 0; dim < 3; ++dim) {
    if (view.sizes[dim] > 1 && view.strides[dim] % 4 != 0) return false;
  }
  return view.strides[3] == 1 && view.sizes[3] % 4 == 0 && view.is_aligned(4 * size_of(view.dtype));
}

}  // namespace

bool suits_decoding(const Attention& attention) {
  return attention.query.sizes[2] <= overridable("attention.most_decoded", kMostQueries) &&
         !attention.dropout_keys;
}

void attend_by_keys(runtime::Stream& stream, const Attention& attention,
                    const AttentionResult& result) {
  const gpu::Capabilities& capabilities = stream.capabilities();
  const Dims& sizes = attention.query.sizes;
  const int64_t rows = sizes[0] * sizes[1] * sizes[2];
  const int64_t keys =
      attention.causal ? std::min(attention.key.sizes[2], sizes[2]) : attention.key.sizes[2];
  const int64_t value_size = attention.value.sizes[3];
  const int64_t team = next_power_of_two(ceil_div(std::max(sizes[3], value_size), 4));
  // On a software driver more threads only add barriers.
  const int64_t threads = capabilities.software ? std::max<int64_t>(team, 32) : kThreads;
  const int64_t wanted_splits = overridable(
      "attention.key_splits",
      std::min(kGroupsPerUnit * capabilities.compute_units / rows, keys / kFewestKeysInASplit));
  const int64_t keys_per_split = ceil_div(keys, std::max<int64_t>(wanted_splits, 1));
  const int64_t splits = ceil_div(keys, keys_per_split);

  std::optional<runtime::Scratch> partials;
  if (splits > 1) partials.emplace(stream, DType::F32, Dims{rows, splits, team + 1, 4});
  const auto run = [&](bool merges) {
    const bool finishes = merges || splits == 1;
    const auto if_so = [](bool used, const std::optional<View>& view) {
      return used ? view : std::nullopt;
    };
    codegen::Variant variant("ops/attention/decoding.comp", threads);
    variant.dtype("IN", attention.query.dtype)
        .dtype("OUT", result.output.dtype)
        .define("TEAM", team)
        .define("MERGES", merges)
        .define("ALIGNED", !merges && has_aligned_quads(attention.query) &&
                               has_aligned_quads(attention.key) &&
                               has_aligned_quads(attention.value));
    if (attention.mask && !merges) variant.dtype("MASK", attention.mask->dtype);
    Launch launch = stream.launch(variant);
    for (const std::optional<View>& input : std::initializer_list<std::optional<View>>{
             attention.query, attention.key, attention.value, attention.mask}) {
      bind_strides(launch.reads(if_so(!merges, input)), input);
    }
    bind_strides(launch.writes(if_so(finishes, result.output)), result.output);
    launch.writes(if_so(finishes, result.logsumexp)).writes(if_so(finishes, result.residual));
    const std::optional<View> parts = partials ? std::optional(partials->view()) : std::nullopt;
    std::ignore = merges ? launch.reads(parts) : launch.writes(parts);
    launch.divisor(sizes[1]).divisor(sizes[2]).divisor(sizes[1] / attention.key.sizes[1]);
    launch.u32(sizes[3]).u32(value_size).u32(keys).u32(keys_per_split).u32(splits).u32(rows);
    launch.u32(attention.causal).f32(attention.scale);
    // Without a tile's reuse, each term costs many times what it does in a tiled product.
    constexpr double kFlopsPerLane = 128;
    launch.cost(kFlopsPerLane * static_cast<double>(rows * team * (merges ? splits : keys)));
    launch.dispatch(merges ? rows : rows * splits);
  };
  run(false);
  if (splits > 1) run(true);
}

}  // namespace keel::ops
