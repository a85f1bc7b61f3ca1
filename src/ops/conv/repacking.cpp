#include "ops/conv/repacking.h"

#include <algorithm>
#include <vector>

#include "ops/conv/implicit.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// A copied element must go into this many multiply-adds to pay for its copy.
constexpr int64_t kLeastReuse = 48;
// With fewer outputs than this a tile is mostly padding, and the direct kernels are faster.
constexpr int64_t kFewestOutputs = 16;
// Gathering one by one costs about as much as multiplying this many times the terms.
constexpr int64_t kMostPadding = 3;
// Bounds a folded copy, as a multiple of the source and the target together.
constexpr int64_t kLargestFold = 2;

// A temporary with the channels innermost in memory.
struct ChannelsLast {
  ChannelsLast(runtime::Stream& stream, DType dtype, Dims sizes, size_t channel_dim)
      : memory(stream.scratch(dtype, moved_last(sizes, channel_dim))), view(memory.view()) {
    for (size_t dim = view.rank() - 1; dim > channel_dim; --dim)
      view = view.transpose(dim - 1, dim);
  }

  static Dims moved_last(Dims sizes, size_t dim) {
    const int64_t size = sizes[dim];
    sizes.erase(dim);
    sizes.push_back(size);
    return sizes;
  }

  runtime::Scratch memory;
  View view;
};

// Column x of a copy holds the columns start + x * stride + tap * step of its source.
struct Columns {
  int64_t start = 0;
  int64_t stride = 1;
  int64_t step = 1;
  int64_t taps = 1;
};

void gather_columns(runtime::Stream& stream, const View& source, const Columns& columns,
                    int64_t width, const View& target) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kSectorBytes = 32;
  const int64_t run = kSectorBytes / size_of(source.dtype);
  const int64_t pixels = target.numel() / target.sizes[1];
  const int64_t pieces = target.sizes[1] / width;
  to_u32(source.extent());
  to_u32(round_up(pixels, kThreads) * target.sizes[1]);
  runtime::Launch launch = stream.launch(codegen::Variant("ops/conv/repacking.comp", kThreads)
                                             .dtype("X", source.as_bits().dtype)
                                             .define("WIDTH", width)
                                             .define("RUN", run));
  launch.reads(source).writes(target);
  for (size_t dim = 0; dim < source.rank(); ++dim) launch.u32(stride_of(source, dim));
  launch.u32(source.sizes[4]).i32(columns.start).i32(columns.stride).i32(columns.step);
  launch.u32(columns.taps).u32(pixels).divisor(source.sizes[1]).divisor(pieces);
  launch.divisor(target.sizes[4]).divisor(target.sizes[3]).divisor(target.sizes[2]);
  launch.cost(static_cast<double>(target.numel()))
      .dispatch(ceil_div(round_up(pixels, run) * pieces, kThreads));
}

ChannelsLast padded_copy(runtime::Stream& stream, const View& source, int64_t channels,
                         int64_t width) {
  Dims sizes = source.sizes;
  sizes[1] = channels;
  ChannelsLast copy(stream, source.dtype, sizes, 1);
  if (channels == source.sizes[1]) {
    stream.copy(copy.view, source);  // a map, which can fuse with what computes the source
  } else {
    gather_columns(stream, source, {}, width, copy.view);
  }
  return copy;
}

// A strided filter of one tap reads only some pixels, so only those need a copy.
Correlation without_skipped_pixels(Correlation c) {
  if (c.taps() > 1 || c.is_padded()) return c;
  for (size_t axis = 0; axis < 3; ++axis) {
    c.source = every(c.source, 2 + axis, c.start[axis], c.stride[axis])
                   .narrow(2 + axis, 0, c.positions(axis));
  }
  c.start = {};
  c.stride = {1, 1, 1};
  return c;
}

int64_t copied_elements(const Correlation& c, const Repacking& repacking) {
  const Dims& sizes = c.source.sizes;
  return sizes[0] * c.groups() * repacking.channels * sizes[2] * sizes[3] *
         (repacking.folds_rows ? c.positions(2) : sizes[4]);
}

// Makes `c` read a copy, which it returns. Its filter no longer matches.
ChannelsLast repack_source(runtime::Stream& stream, Correlation& c, const Repacking& repacking) {
  c.source_last = true;
  if (!repacking.folds_rows) {
    ChannelsLast copy =
        padded_copy(stream, c.source, c.groups() * repacking.channels, repacking.width);
    c.source = copy.view;
    return copy;
  }
  const Dims& sizes = c.source.sizes;
  ChannelsLast copy(stream, c.source.dtype,
                    {sizes[0], repacking.channels, sizes[2], sizes[3], c.positions(2)}, 1);
  const Columns columns{.start = c.start[2] + (c.flipped ? (c.taps(2) - 1) * c.step[2] : 0),
                        .stride = c.stride[2],
                        .step = c.flipped ? -c.step[2] : c.step[2],
                        .taps = c.taps(2)};
  gather_columns(stream, c.source, columns, repacking.width, copy.view);
  c.source = copy.view;
  c.start[2] = 0;
  c.stride[2] = c.step[2] = 1;
  return copy;
}

// A filter for the repacked source.
struct PaddedFilter {
  PaddedFilter(runtime::Stream& stream, const Correlation& c, const Repacking& repacking,
               int64_t outputs)
      : whole(stream, c.filter.dtype,
              {c.groups(), outputs, repacking.channels, c.taps(0), c.taps(1),
               repacking.folds_rows ? 1 : c.taps(2)},
              2),
        own(whole.view) {
    own.sizes = c.filter.sizes;
    if (repacking.folds_rows) own.strides[5] = c.inputs();
  }

  ChannelsLast whole;
  View own;  // where the original filter's elements lie in it
};

}  // namespace

std::optional<Repacking> plan_repacking(std::span<const Correlation> phases,
                                        const gpu::Capabilities& capabilities) {
  const Correlation c = phases.size() == 1 ? without_skipped_pixels(phases[0]) : phases[0];
  const bool has_matrices = capabilities.matrix_shape(c.source.dtype) != nullptr;
  const int64_t width = has_matrices ? 8 : 4;
  const bool wide = std::ranges::all_of(
      phases, [&](const Correlation& phase) { return phase.has_wide_source(width); });
  if (wide || (c.groups() > 1 && c.inputs() % width != 0)) return std::nullopt;

  Repacking repacking{width, round_up(c.inputs(), width)};
  if (phases.size() == 1 && c.inputs() < width) {
    const Repacking folded{width, round_up(c.inputs() * c.taps(2), width), true};
    if (copied_elements(c, folded) <= kLargestFold * (c.source.numel() + c.target.numel())) {
      repacking = folded;
    }
  }
  double products = 0;
  for (const Correlation& phase : phases) products += phase.flops() / 2;
  const int64_t filled = c.inputs() * (repacking.folds_rows ? c.taps(2) : 1);
  const bool gains = has_matrices && !prefers_few_variants(capabilities) &&
                     c.outputs() >= kFewestOutputs && repacking.channels <= kMostPadding * filled &&
                     products >= static_cast<double>(kLeastReuse * copied_elements(c, repacking));
  return overridable("conv.repack", gains) != 0 ? std::optional(repacking) : std::nullopt;
}

void correlate_repacked(runtime::Stream& stream, std::span<const Correlation> phases,
                        const Repacking& repacking) {
  std::vector<Correlation> repacked(phases.begin(), phases.end());
  if (phases.size() == 1) repacked[0] = without_skipped_pixels(phases[0]);
  const ChannelsLast source = repack_source(stream, repacked[0], repacking);
  std::vector<PaddedFilter> filters;
  for (Correlation& c : repacked) {
    c.source = source.view;
    c.source_last = true;
    if (repacking.channels == c.inputs()) continue;
    const PaddedFilter& filter = filters.emplace_back(stream, c, repacking, c.outputs());
    stream.fill(filter.whole.view, 0);
    stream.copy(filter.own, c.filter);
    c.filter = filter.whole.view;
  }
  correlate_implicit(stream, repacked);
}

void filter_gradient_repacked(runtime::Stream& stream, const Correlation& correlation,
                              const Repacking& repacking) {
  Correlation c = without_skipped_pixels(correlation);
  const ChannelsLast source = repack_source(stream, c, repacking);
  std::optional<ChannelsLast> gradient;
  if (!c.has_wide_target(repacking.width) &&
      (c.groups() == 1 || c.outputs() % repacking.width == 0)) {
    gradient = padded_copy(stream, c.target, round_up(c.target.sizes[1], repacking.width),
                           repacking.width);
    c.target = gradient->view;
    c.target_last = true;
  }
  const PaddedFilter filter(stream, c, repacking, c.target.sizes[1] / c.groups());
  c.filter = filter.whole.view;
  filter_gradient_implicit(stream, c);
  stream.copy(correlation.filter, filter.own);
}

}  // namespace keel::ops
