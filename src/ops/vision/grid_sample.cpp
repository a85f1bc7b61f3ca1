#include "ops/vision/grid_sample.h"

#include "ops/resample/planes.h"

namespace keel::ops {
namespace {

bool is_volumetric(const View& grid) { return grid.sizes.back() == 3; }

void launch(runtime::Stream& stream, GridSampling sampling, const View& source, const View& grid,
            const View& samples, const std::optional<View>& grid_gradient,
            const std::optional<GridTaps>& taps) {
  const bool backward = grid_gradient.has_value();
  const PlaneWalk walk(samples, {.channels = backward ? samples.sizes[1] : 4});
  to_u32(grid.numel());
  auto launch = stream.launch(codegen::Variant("ops/vision/grid_sample.comp", kPlaneThreads)
                                  .dtype("X", source.dtype)
                                  .define("FILTER", static_cast<int64_t>(sampling.filter))
                                  .define("BACKWARD", backward)
                                  .define("HAS_DEPTH", is_volumetric(grid)));
  launch.reads(source).reads(grid);
  (backward ? launch.reads(samples) : launch.writes(samples))
      .writes(grid_gradient)
      .writes(taps ? std::optional(taps->keys) : std::nullopt)
      .writes(taps ? std::optional(taps->weights) : std::nullopt)
      .arg(Steps(source))
      .arg(Steps(samples))
      .arg(walk)
      .i32(source.sizes[4])
      .i32(source.sizes[3])
      .i32(source.sizes[2])
      .u32(static_cast<int64_t>(sampling.border))
      .u32(sampling.aligns_corners)
      .cost(16.0 * static_cast<double>(samples.numel() * taps_per_point(sampling.filter, grid)))
      .dispatch(walk.groups());
}

}  // namespace

int64_t taps_per_point(GridFilter filter, const View& grid) {
  if (filter == GridFilter::Linear) return is_volumetric(grid) ? 8 : 4;
  return filter == GridFilter::Cubic ? 16 : 1;
}

void grid_sample(runtime::Stream& stream, GridSampling sampling, const View& source,
                 const View& grid, const View& samples) {
  if (samples.numel() == 0) return;
  launch(stream, sampling, source, grid, samples, std::nullopt, std::nullopt);
}

void grid_sample_backward(runtime::Stream& stream, GridSampling sampling, const View& source,
                          const View& grid, const View& gradient, const View& grid_gradient,
                          const std::optional<GridTaps>& taps) {
  if (gradient.numel() == 0) return stream.fill(grid_gradient, 0);
  if (taps) to_coordinate(source.numel() / source.sizes[1]);
  launch(stream, sampling, source, grid, gradient, grid_gradient, taps);
}

void gather_grid_taps(runtime::Stream& stream, const GridTaps& taps, const View& order,
                      const View& gradient, const View& result) {
  const PlaneWalk walk(result, {.channels = 4});
  const int64_t points = gradient.sizes[4];
  stream
      .launch(
          codegen::Variant("ops/vision/grid_gather.comp", kPlaneThreads).dtype("X", result.dtype))
      .reads(gradient)
      .reads(taps.keys)
      .reads(order)
      .reads(taps.weights)
      .writes(result)
      .arg(Steps(gradient))
      .arg(Steps(result))
      .arg(walk)
      .u32(order.numel())
      .u32(points)
      .u32(order.numel() / (gradient.sizes[0] * points))
      .cost(16.0 * static_cast<double>((order.numel() * result.sizes[1]) + (2 * result.numel())))
      .dispatch(walk.groups());
}

}  // namespace keel::ops
