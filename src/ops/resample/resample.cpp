#include "ops/resample/resample.h"

#include <algorithm>

namespace keel::ops {
namespace {

// An estimate of the multiplications, which are as many in both passes.
double count_taps(const Resampling& resampling, const View& volumes) {
  const bool cubic = resampling.filter == Filter::Cubic || resampling.filter == Filter::SmoothCubic;
  auto taps = static_cast<double>(volumes.sizes[0] * volumes.sizes[1]);
  for (const Axis& axis : resampling.axes) {
    const double longer = std::max(axis.source_size, axis.target_size);
    if (resampling.filter == Filter::Box) {
      taps *= static_cast<double>(axis.target_size) * axis.window;
    } else if (longer > 1) {
      taps *= longer * (cubic ? 4 : 2);
    }
  }
  return taps;
}

}  // namespace

void resample(runtime::Stream& stream, const Resampling& resampling, Pass pass, const View& from,
              const View& to) {
  if (to.numel() == 0) return;
  if (from.numel() == 0) return stream.fill(to, 0);
  const PlaneWalk walk(to, {.channels = 4});
  stream
      .launch(codegen::Variant("ops/resample/resample.comp", kPlaneThreads)
                  .dtype("X", to.dtype)
                  .define("FILTER", static_cast<int64_t>(resampling.filter))
                  .define("BACKWARD", pass == Pass::Backward)
                  .define("HAS_DEPTH", has_depth(resampling.axes)))
      .reads(from)
      .writes(to)
      .arg(Steps(from))
      .arg(Steps(to))
      .arg(walk)
      .arg(resampling.axes)
      .u32(resampling.counts_padding)
      .i32(resampling.divisor)
      .cost(8 * count_taps(resampling, to))
      .dispatch(walk.groups());
}

}  // namespace keel::ops
