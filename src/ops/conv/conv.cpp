#include "ops/conv/conv.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "gpu/capabilities.h"
#include "ops/conv/correlation.h"
#include "ops/conv/direct.h"
#include "ops/conv/implicit.h"
#include "ops/conv/winograd.h"
#include "ops/matmul/matmul.h"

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
          .channels_last = convolution.channels_last,
          .approximate = convolution.approximate};
}

// Keeps every `step`th element from `first` on.
View every(const View& view, size_t dim, int64_t first, int64_t step) {
  View result = view.narrow(dim, first, view.sizes[dim] - first);
  result.sizes[dim] = ceil_div(result.sizes[dim], step);
  result.strides[dim] *= step;
  return result;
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

// A pointwise filter as a plain product, which needs no packing. Returns whether that suits it.
bool correlate_as_product(runtime::Stream& stream, const Correlation& c) {
  constexpr int64_t kSmallestPlane = 512;
  if (!c.is_pointwise() || c.groups() > 1) return false;
  const std::optional<View> target = flatten_positions(c.target);
  const bool fills_tiles =
      (c.plane() >= kSmallestPlane && (c.channels_last || c.plane() % 4 == 0)) ||
      prefers_few_variants(stream.capabilities());
  if (!target || !fills_tiles) return false;
  const View filter = c.filter.select(5, 0).select(4, 0).select(3, 0);
  ProductOutput output{.target = *target};
  if (c.bias) output.addend = c.bias->unsqueeze(1).expand(target->sizes);
  matmul(stream, filter.expand({c.batch(), c.outputs(), c.inputs()}), *flatten_positions(c.source),
         output);
  return true;
}

bool suits_direct(const Correlation& c, const gpu::Capabilities& capabilities) {
  constexpr int64_t kShortSum = 256;
  constexpr int64_t kPixelsPerUnit = 1024;
  if (prefers_few_variants(capabilities)) return c.outputs() <= 2;
  // A thread of the direct kernel runs through a whole sum, so a long one needs many threads.
  const bool fills_device = c.terms() <= kShortSum ||
                            c.pixels() * c.groups() >= kPixelsPerUnit * capabilities.compute_units;
  const int64_t most_outputs = c.channels_last || c.taps() == 1 ? 4 : 16;
  const bool few_channels = c.outputs() <= most_outputs || (c.inputs() <= 4 && !c.channels_last);
  return few_channels && fills_device;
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
  if (suits_direct(c, stream.capabilities())) {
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

void convolve_in_format(runtime::Stream& stream, const Convolution& convolution, const View& input,
                        const View& weight, const std::optional<View>& bias, const View& output) {
  Correlation correlation = forward_correlation(convolution, input, weight, output);
  correlation.bias = bias;
  correlate(stream, {&correlation, 1});
}

void convolve_transposed_in_format(runtime::Stream& stream, const Convolution& convolution,
                                   const View& output, const View& weight,
                                   const std::optional<View>& bias, const View& input) {
  std::vector<Correlation> phases{
      {.source = output,
       .filter = split_groups(weight, convolution.groups).transpose(1, 2),
       .target = input,
       .bias = bias,
       .flipped = true,
       .channels_last = convolution.channels_last,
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

void weight_gradient_in_format(runtime::Stream& stream, const Convolution& convolution,
                               const View& input, const View& output_gradient,
                               const View& weight_gradient) {
  const Correlation c = forward_correlation(convolution, input, weight_gradient, output_gradient);
  // A tile would be mostly padding.
  const bool few_sums = c.outputs() <= 4 || c.outputs() * c.terms() <= 128;
  if (const int64_t patch = choose_winograd_patch(c, stream.capabilities())) {
    filter_gradient_winograd(stream, c, patch);
  } else if (few_sums) {
    filter_gradient_direct(stream, c);
  } else {
    filter_gradient_implicit(stream, c);
  }
}

// Matrix cores need eight neighbouring channels at a time: gathering them one by one takes several
// times as long as copying both tensors to the channels-last format and back.
bool gains_by_channels_last(const Convolution& convolution, const View& weight,
                            const gpu::Capabilities& capabilities) {
  const auto fills_pieces = [](int64_t channels) { return channels >= 32 && channels % 8 == 0; };
  return !convolution.channels_last && !prefers_few_variants(capabilities) &&
         capabilities.matrix_shape(weight.dtype) != nullptr &&
         weight.sizes[2] * weight.sizes[3] * weight.sizes[4] > 1 &&
         fills_pieces(weight.sizes[0] / convolution.groups) && fills_pieces(weight.sizes[1]);
}

// A temporary with a tensor's sizes, in the channels-last format.
struct ChannelsLast {
  ChannelsLast(runtime::Stream& stream, const View& like)
      : memory(stream.scratch(like.dtype, {like.sizes[0], like.sizes[2], like.sizes[3],
                                           like.sizes[4], like.sizes[1]})),
        view(memory.view().transpose(3, 4).transpose(2, 3).transpose(1, 2)) {}

  static ChannelsLast copy_of(runtime::Stream& stream, const View& source) {
    ChannelsLast copy(stream, source);
    stream.copy(copy.view, source);
    return copy;
  }

  runtime::Scratch memory;
  View view;
};

// Calls `compute(convolution, source, target)` in the format that is faster.
template <class Compute>
void in_faster_format(runtime::Stream& stream, Convolution convolution, const View& weight,
                      const View& source, const View& target, const Compute& compute) {
  if (!gains_by_channels_last(convolution, weight, stream.capabilities())) {
    compute(convolution, source, target);
    return;
  }
  convolution.channels_last = true;
  const ChannelsLast result(stream, target);
  compute(convolution, ChannelsLast::copy_of(stream, source).view, result.view);
  stream.copy(target, result.view);
}

}  // namespace

void convolve(runtime::Stream& stream, const Convolution& convolution, const View& input,
              const View& weight, const std::optional<View>& bias, const View& output) {
  in_faster_format(stream, convolution, weight, input, output,
                   [&](const Convolution& chosen, const View& source, const View& target) {
                     convolve_in_format(stream, chosen, source, weight, bias, target);
                   });
}

void convolve_transposed(runtime::Stream& stream, const Convolution& convolution,
                         const View& output, const View& weight, const std::optional<View>& bias,
                         const View& input) {
  in_faster_format(stream, convolution, weight, output, input,
                   [&](const Convolution& chosen, const View& source, const View& target) {
                     convolve_transposed_in_format(stream, chosen, source, weight, bias, target);
                   });
}

void convolution_weight_gradient(runtime::Stream& stream, const Convolution& convolution,
                                 const View& input, const View& output_gradient,
                                 const View& weight_gradient) {
  in_faster_format(stream, convolution, weight_gradient, input, weight_gradient,
                   [&](const Convolution& chosen, const View& source, const View& target) {
                     std::optional<ChannelsLast> copy;
                     if (chosen.channels_last != convolution.channels_last) {
                       copy = ChannelsLast::copy_of(stream, output_gradient);
                     }
                     weight_gradient_in_format(stream, chosen, source,
                                               copy ? copy->view : output_gradient, target);
                   });
}

}  // namespace keel::ops
