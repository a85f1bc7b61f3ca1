// Batches of images or volumes, as the pooling, resampling, padding and vision kernels walk them.
// The structs are twins of those in planes.glsl.
#pragma once

#include <array>
#include <cstdint>

#include "memory/view.h"
#include "support/arithmetic.h"

namespace keel::ops {

inline constexpr int64_t kPlaneThreads = 256;

// A view of (batch, channel, depth, row, column), from one with `rank` spatial dimensions and
// perhaps no batch.
View as_volumes(View view, size_t rank);

// Whether four columns, from any multiple of four, can be stored as one vector.
bool has_vector_rows(const View& volumes);

struct Steps {
  explicit Steps(const View& volumes);

  uint32_t batch;
  uint32_t channel;
  std::array<uint32_t, 3> space;  // column, row, depth
};

// What one thread produces.
struct Share {
  int64_t channels = 1;
  int64_t rows = 1;
  int64_t columns = 1;
};

// Gives each thread its share of `volumes`, so that neighbours write neighbouring elements.
struct PlaneWalk {
  PlaneWalk(const View& volumes, Share share);

  int64_t groups() const { return ceil_div(count, kPlaneThreads); }

  Divisor channel_groups;
  Divisor depth;
  Divisor rows;
  Divisor columns;
  uint32_t count;
  uint32_t channels;
  uint32_t channels_first_to_vary;
};

// How one spatial dimension of an operator's input (the source) maps to its output (the target).
// The default leaves a dimension of size 1 alone.
struct Axis {
  int32_t source_size = 1;
  int32_t target_size = 1;
  int32_t window = 1;
  int32_t padding = 0;
  int32_t dilation = 1;
  Divisor stride;
  float scale = 1;  // source elements for each target element
  float shift = 0;  // where an element's centre lies within it
};

// Column, row and depth.
using Axes = std::array<Axis, 3>;

// Default axes with the sizes of two sets of volumes.
Axes axes_between(const View& source, const View& target);

inline bool has_depth(const Axes& axes) {
  return axes[2].source_size > 1 || axes[2].target_size > 1 || axes[2].window > 1;
}

// A coordinate or distance, small enough that kernels can add two as ints.
int32_t to_coordinate(int64_t value);

}  // namespace keel::ops
