// Sampling at arbitrary points. Sources and samples are volumes (planes.h); grids are contiguous.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// Both are numbered as in PyTorch.
enum class GridFilter : uint8_t { Linear, Nearest, Cubic };
enum class GridBorder : uint8_t { Zeros, Replicate, Reflect };

struct GridSampling {
  GridFilter filter;
  GridBorder border;
  bool aligns_corners;
};

// How many source elements each point of the grid reads.
int64_t taps_per_point(GridFilter filter, const View& grid);

void grid_sample(runtime::Stream& stream, GridSampling sampling, const View& source,
                 const View& grid, const View& samples);

// One entry for each tap of each point.
struct GridTaps {
  View keys;  // int32: the row-major (batch, position) that it reads, or -1
  View weights;
};

// Writes the grid's gradient, and lists the taps if asked to.
void grid_sample_backward(runtime::Stream& stream, GridSampling sampling, const View& source,
                          const View& grid, const View& gradient, const View& grid_gradient,
                          const std::optional<GridTaps>& taps);

// The source's gradient. `taps.keys` is now sorted, and `order` has their former positions.
// `gradient` and `result` have their spatial dimensions flattened into one.
void gather_grid_taps(runtime::Stream& stream, const GridTaps& taps, const View& order,
                      const View& gradient, const View& result);

}  // namespace keel::ops
