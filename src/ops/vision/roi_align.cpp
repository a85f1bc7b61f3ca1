#include "ops/vision/roi_align.h"

#include <algorithm>

#include "ops/resample/planes.h"
#include "ops/tile/budget.h"

namespace keel::ops {
namespace {

constexpr int64_t kStrip = 4;
// Tiles differ a lot in their work, and small workgroups even it out.
constexpr int64_t kTileThreads = 64;

std::array<int32_t, 2> plane_size(const View& volumes) {
  return {to_coordinate(volumes.sizes[4]), to_coordinate(volumes.sizes[3])};
}

// The regions are on the device, so adaptive sampling is taken to cover a quarter of the map.
double count_flops(RoiSampling sampling, const View& maps, const View& bins) {
  const auto planes = static_cast<double>(bins.sizes[0] * bins.sizes[1]);
  const double side = std::max(sampling.samples, 1);
  const double fixed = side * side * static_cast<double>(bins.numel());
  const double adaptive = planes * static_cast<double>(maps.sizes[3] * maps.sizes[4]) / 4;
  return 40 * (sampling.samples > 0 ? fixed : fixed + adaptive);
}

}  // namespace

void roi_align(runtime::Stream& stream, RoiSampling sampling, const View& maps, const View& regions,
               const View& bins) {
  if (bins.numel() == 0) return;
  const PlaneWalk walk(bins, {.channels = 4});
  stream.launch(codegen::Variant("ops/vision/roi_align.comp", kPlaneThreads).dtype("X", maps.dtype))
      .reads(maps)
      .reads(regions)
      .writes(bins)
      .checks_indices("torchvision::roi_align")
      .arg(Steps(maps))
      .arg(Steps(bins))
      .arg(walk)
      .arg(sampling)
      .arg(plane_size(maps))
      .u32(maps.sizes[0])
      .cost(count_flops(sampling, maps, bins))
      .dispatch(walk.groups());
}

void roi_align_backward(runtime::Stream& stream, RoiSampling sampling, const View& gradient,
                        const View& regions, const View& result) {
  if (result.numel() == 0) return;
  if (gradient.numel() == 0) return stream.fill(result, 0);
  const auto [width, height] = plane_size(result);
  const auto [columns, rows] = plane_size(gradient);
  const int64_t count = regions.sizes[0];
  const int64_t images = result.sizes[0];
  const int64_t strips = ceil_div(width, kStrip) + ceil_div(height, kStrip);
  const int64_t most_bins = std::max(columns, rows);
  const int64_t set_words = round_up(ceil_div(count, 32), 4);

  const auto weights = stream.scratch(DType::F32, {to_u32(count * strips * most_bins * kStrip)});
  const auto ranges = stream.scratch(DType::I32, {count, strips, 2});
  const auto members = stream.scratch(DType::I32, {strips + images, set_words});
  stream.fill_integer(members.view(), 0);
  stream.launch(codegen::Variant("ops/vision/roi_strips.comp", kPlaneThreads))
      .reads(regions)
      .writes(weights.view())
      .writes(ranges.view())
      .updates(members.view())
      .checks_indices("torchvision::_roi_align_backward")
      .arg(sampling)
      .arg(plane_size(result))
      .arg(plane_size(gradient))
      .divisor(strips)
      .u32(images)
      .u32(set_words)
      .u32(count * strips)
      .cost(25.0 * static_cast<double>(weights.view().numel()))
      .dispatch(ceil_div(count * strips, kPlaneThreads));

  // With the channels last, neighbouring threads read neighbouring elements.
  const auto turned = stream.scratch(gradient.dtype, {count, rows, columns, gradient.sizes[1]});
  const View bins = turned.view().transpose(2, 3).transpose(1, 2).unsqueeze(2);
  stream.copy(bins, gradient);

  PlaneWalk walk(result, {.channels = 4, .rows = kStrip, .columns = kStrip});
  walk.channels_first_to_vary = 1;
  stream
      .launch(codegen::Variant("ops/vision/roi_align_backward.comp", kTileThreads)
                  .dtype("X", result.dtype)
                  .define("ROWS", stream.capabilities().registers <= kFewRegisters ? 2 : kStrip))
      .reads(bins)
      .reads(weights.view())
      .reads(ranges.view())
      .reads(members.view())
      .writes(result)
      .arg(Steps(bins))
      .arg(Steps(result))
      .arg(walk)
      .arg(plane_size(result))
      .u32(most_bins)
      .u32(set_words)
      .u32(has_vector_rows(result))
      .cost(count_flops(sampling, result, gradient))
      .dispatch(ceil_div(walk.count, kTileThreads));
}

}  // namespace keel::ops
