// The one sum that all convolution kernels compute or differentiate.
#pragma once

#include <array>
#include <optional>

#include "gpu/capabilities.h"
#include "ops/conv/conv.h"

namespace keel::ops {

// target[n, g * M + m, p] = bias[g * M + m] + the sum over c and tap of
//     filter[g, m, c, tap] * source[n, g * C + c, start + p * stride + tap * step],
// where the source is zero outside its bounds. A filter gradient reads the target's gradient from
// `target` and writes `filter`.
struct Correlation {
  View source;
  View filter;
  View target;
  std::optional<View> bias;
  Triple start{};
  Triple stride{1, 1, 1};
  Triple step{1, 1, 1};
  bool flipped = false;      // the taps are stored in reverse order
  bool source_last = false;  // channels-last; so is the order of a filter gradient's terms
  bool target_last = false;
  bool approximate = false;  // see Convolution

  int64_t batch() const { return target.sizes[0]; }
  int64_t groups() const { return filter.sizes[0]; }
  int64_t outputs() const { return filter.sizes[1]; }
  int64_t inputs() const { return filter.sizes[2]; }
  int64_t taps(size_t axis) const { return filter.sizes[3 + axis]; }
  int64_t taps() const { return taps(0) * taps(1) * taps(2); }
  int64_t positions(size_t axis) const { return target.sizes[2 + axis]; }
  int64_t plane() const { return positions(0) * positions(1) * positions(2); }
  int64_t pixels() const { return batch() * plane(); }
  // The terms in each sum.
  int64_t terms() const { return inputs() * taps(); }
  double flops() const {
    return 2 * static_cast<double>(target.numel()) * static_cast<double>(terms());
  }

  // Whether any tap falls outside the source.
  bool is_padded() const;
  // Whether each pixel of the target depends on the same pixel of the source alone.
  bool is_pointwise() const;
  // Whether the shapes let `width` neighbours in memory be moved at once: channels of one group in
  // the channels-last format, and otherwise pixels.
  bool has_wide_source(int64_t width) const;
  bool has_wide_target(int64_t width) const;
};

// The twin of Geometry in geometry.glsl. Axes are in the order x, y, z.
struct Geometry {
  explicit Geometry(const Correlation& correlation);

  using Axes = std::array<uint32_t, 3>;
  std::array<Divisor, 3> positions;
  std::array<Divisor, 3> taps;
  Axes sizes{};
  Axes starts{};
  Axes strides{};
  Axes steps{};
  Axes source_strides{};
  Axes target_strides{};
  uint32_t source_extent;
  uint32_t target_extent;
  uint32_t source_batch_stride;
  uint32_t source_channel_stride;
  uint32_t target_batch_stride;
  uint32_t target_channel_stride;
  Divisor inputs;
  uint32_t outputs;
  uint32_t has_bias;
};

// Adds the defines of geometry.glsl.
void define_geometry(codegen::Variant& variant, const Correlation& correlation,
                     const gpu::Capabilities& capabilities);

// A stride as kernels take it. That of a dimension of size 1 may be anything, and becomes 0.
uint32_t stride_of(const View& view, size_t dim);

// Keeps every `step`th element from `first` on.
View every(const View& view, size_t dim, int64_t first, int64_t step);

// A tensor as [batch, channel, position], if one stride steps through its positions.
std::optional<View> flatten_positions(const View& view);

// A filter gradient as [group, output, term], with the terms in the order of memory.
View filter_matrix(const Correlation& correlation);

// Where compiling costs more than special cases gain, launchers keep to their general variants.
bool prefers_few_variants(const gpu::Capabilities& capabilities);

}  // namespace keel::ops
