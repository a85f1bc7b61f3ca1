#include "ops/conv/conv.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "gpu/capabilities.h"
#include "ops/conv/correlation.h"
#include "ops/conv/direct.h"
#include "ops/conv/implicit.h"
#include "ops/conv/repacking.h"
#include "ops/conv/winograd.h"
#include "ops/matmul/matmul.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

// [groups * M, C, ...] as [groups, M, C, ...].
View split_groups(View weight, int64_t groups) {
  weight.sizes[0] /= groups;
  weight.strides.insert(0, weight.sizes[0] * weight.strides[0]);
  weight.sizes.insert(0, groups);
  return weight;
}

Correlation forward_correlation(const Convolution& convolution, const View& input,
                                const View& weight, const View& output) {
  const Triple& padding = convolution.padding;
  return {.source = input,
          .filter = split_groups(weight, convolution.groups),
          .target = output,
          .start = {-padding[0], -padding[1], -padding[2]},
          .stride = convolution.stride,
          .step = convolution.dilation,
          .source_last = convolution.channels_last,
          .target_last = convolution.channels_last,
          .approximate = convolution.approximate};
}

// Drops the outer taps that meet only padding, as most do on the smallest images.
void crop_filter(Correlation& c) {
  for (size_t axis = 0; axis < 3; ++axis) {
    const int64_t last_window = c.start[axis] + ((c.positions(axis) - 1) * c.stride[axis]);
    const int64_t first = ceil_div(std::max<int64_t>(-last_window, 0), c.step[axis]);
    const int64_t end =
        std::min(ceil_div(c.source.sizes[2 + axis] - c.start[axis], c.step[axis]), c.taps(axis));
    if (first >= end || end - first == c.taps(axis)) continue;
    c.filter = c.filter.narrow(3 + axis, c.flipped ? c.taps(axis) - end : first, end - first);
    c.start[axis] += first * c.step[axis];
  }
}

// A tensor as [1, channel, pixel], if one stride steps through all its pixels.
std::optional<View> flatten_pixels(const View& view) {
  const std::optional<View> flat = flatten_positions(view);
  if (!flat) return std::nullopt;
  const auto [batch, channels, plane] = std::array{flat->sizes[0], flat->sizes[1], flat->sizes[2]};
  if (plane == 1) return flat->transpose(0, 2);
  if (batch > 1 && flat->strides[0] != plane * flat->strides[2]) return std::nullopt;
  return View{view.data, view.dtype, {1, channels, batch * plane}, flat->strides};
}

// A pointwise filter as a plain product, which needs no packing. Returns whether that suits it.
bool correlate_as_product(runtime::Stream& stream, const Correlation& c) {
  // A product for each sample leaves the last tile of each plane part empty.
  constexpr int64_t kSmallestPlane = 512;
  if (!c.is_pointwise() || c.groups() > 1) return false;
  std::optional<View> source = flatten_pixels(c.source);
  std::optional<View> target = flatten_pixels(c.target);
  if (!source || !target) {
    const bool fills_tiles = c.plane() >= kSmallestPlane && c.plane() % 4 == 0;
    source = flatten_positions(c.source);
    target = flatten_positions(c.target);
    if (!target || !(fills_tiles || prefers_few_variants(stream.capabilities()))) return false;
  }
  const View filter = c.filter.select(5, 0).select(4, 0).select(3, 0);
  ProductOutput output{.target = *target};
  if (c.bias) output.addend = c.bias->unsqueeze(1).expand(target->sizes);
  matmul(stream, filter.expand({source->sizes[0], c.outputs(), c.inputs()}), *source, output);
  return true;
}

bool filter_gradient_as_product(runtime::Stream& stream, const Correlation& c) {
  if (!c.is_pointwise() || c.groups() > 1) return false;
  const std::optional<View> source = flatten_pixels(c.source);
  const std::optional<View> gradient = flatten_pixels(c.target);
  if (!source || !gradient) return false;
  matmul(stream, *gradient, source->transpose(1, 2), {.target = filter_matrix(c)});
  return true;
}

// No tile is so narrow that it would not be mostly padding with this many channels on a side.
constexpr int64_t kFewChannels = 4;

bool suits_direct(const Correlation& c, const gpu::Capabilities& capabilities) {
  // A thread of the direct kernel runs through a whole sum, so a long one needs many threads.
  constexpr int64_t kShortSum = 256;
  const int64_t pixels_per_unit = c.outputs() <= kFewChannels ? 256 : 1024;
  // As many as one thread computes, so that it reads each window once.
  constexpr int64_t kOutputsOfThread = 16;
  if (prefers_few_variants(capabilities)) return c.outputs() <= 2;
  const bool fills_device = c.terms() <= kShortSum ||
                            c.pixels() * c.groups() >= pixels_per_unit * capabilities.compute_units;
  const int64_t most_outputs = c.source_last || c.taps() == 1 ? kFewChannels : kOutputsOfThread;
  const bool few_channels =
      c.outputs() <= most_outputs || (c.inputs() <= kFewChannels && !c.source_last);
  return overridable("conv.direct", few_channels && fills_device) != 0;
}

bool suits_direct_gradient(const Correlation& c) {
  // An eighth of the smallest tile.
  constexpr int64_t kFewSums = 128;
  const bool few = c.outputs() <= kFewChannels || c.outputs() * c.terms() <= kFewSums;
  return overridable("conv.direct", few) != 0;
}

void correlate(runtime::Stream& stream, std::span<Correlation> phases) {
  for (Correlation& phase : phases) crop_filter(phase);
  // The longest sums start first, so that the short ones fill the gaps.
  std::ranges::stable_sort(phases, std::greater(), &Correlation::terms);
  const Correlation& c = phases[0];
  if (phases.size() == 1) {
    if (correlate_as_product(stream, c)) return;
    if (const int64_t patch = choose_winograd_patch(c, stream.capabilities())) {
      correlate_winograd(stream, c, patch);
      return;
    }
  }
  if (const auto repacking = plan_repacking(phases, stream.capabilities())) {
    correlate_repacked(stream, phases, *repacking);
  } else if (suits_direct(c, stream.capabilities())) {
    correlate_direct(stream, phases);
  } else {
    correlate_implicit(stream, phases);
  }
}

// Splits transposed correlations along one axis. Positions that are equal modulo the stride meet
// the same taps, so each such phase is a plain correlation, and no zero is ever multiplied. A phase
// that meets no tap is left out.
std::vector<Correlation> split_phases(const std::vector<Correlation>& whole,
                                      const Convolution& convolution, size_t axis) {
  const int64_t stride = convolution.stride[axis];
  const int64_t dilation = convolution.dilation[axis];
  const int64_t period = stride / std::gcd(stride, dilation);
  std::vector<Correlation> phases;
  for (const Correlation& c : whole) {
    for (int64_t tap = 0; tap < std::min(period, c.taps(axis)); ++tap) {
      const int64_t reach = (tap * dilation) - convolution.padding[axis];
      const int64_t first = ((reach % stride) + stride) % stride;
      if (first >= c.positions(axis)) continue;
      Correlation& phase = phases.emplace_back(c);
      phase.target = every(c.target, 2 + axis, first, stride);
      phase.filter = every(c.filter, 3 + axis, tap, period);
      phase.step[axis] = period * dilation / stride;
      phase.start[axis] = ((first - reach) / stride) - ((phase.taps(axis) - 1) * phase.step[axis]);
    }
  }
  return phases;
}

}  // namespace

void convolve(runtime::Stream& stream, const Convolution& convolution, const View& input,
              const View& weight, const std::optional<View>& bias, const View& output) {
  Correlation correlation = forward_correlation(convolution, input, weight, output);
  correlation.bias = bias;
  correlate(stream, {&correlation, 1});
}

void convolve_transposed(runtime::Stream& stream, const Convolution& convolution,
                         const View& output, const View& weight, const std::optional<View>& bias,
                         const View& input) {
  std::vector<Correlation> phases{
      {.source = output,
       .filter = split_groups(weight, convolution.groups).transpose(1, 2),
       .target = input,
       .bias = bias,
       .flipped = true,
       .source_last = convolution.channels_last,
       .target_last = convolution.channels_last,
       .approximate = convolution.approximate}};
  for (size_t axis = 0; axis < 3; ++axis) phases = split_phases(phases, convolution, axis);

  int64_t covered = 0;
  for (const Correlation& phase : phases) covered += phase.target.numel();
  if (covered < input.numel()) {
    if (bias) {
      stream.copy(input, bias->unsqueeze(1).unsqueeze(1).unsqueeze(1).expand(input.sizes));
    } else {
      stream.fill(input, 0);
    }
  }
  if (!phases.empty()) correlate(stream, phases);
}

void convolution_weight_gradient(runtime::Stream& stream, const Convolution& convolution,
                                 const View& input, const View& output_gradient,
                                 const View& weight_gradient) {
  const Correlation c = forward_correlation(convolution, input, weight_gradient, output_gradient);
  if (filter_gradient_as_product(stream, c)) return;
  if (const int64_t patch = choose_winograd_patch(c, stream.capabilities())) {
    filter_gradient_winograd(stream, c, patch);
  } else if (const auto repacking = plan_repacking({&c, 1}, stream.capabilities())) {
    filter_gradient_repacked(stream, c, *repacking);
  } else if (suits_direct_gradient(c)) {
    filter_gradient_direct(stream, c);
  } else {
    filter_gradient_implicit(stream, c);
  }
}

}  // namespace keel::ops
