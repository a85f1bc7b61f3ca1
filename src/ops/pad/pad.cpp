#include "ops/pad/pad.h"

namespace keel::ops {

void pad(runtime::Stream& stream, Border border, const Axes& axes, Pass pass, const View& from,
         const View& to) {
  if (to.numel() == 0) return;
  const bool backward = pass == Pass::Backward;
  const PlaneWalk walk(to, {.channels = 4});
  stream
      .launch(codegen::Variant("ops/pad/pad.comp", kPlaneThreads)
                  .dtype("X", backward ? to.dtype : to.as_bits().dtype)
                  .define("BACKWARD", backward)
                  .define("HAS_DEPTH", 1))
      .reads(from)
      .writes(to)
      .arg(Steps(from))
      .arg(Steps(to))
      .arg(walk)
      .arg(axes)
      .u32(border == Border::Reflect)
      .cost(static_cast<double>(from.numel() + to.numel()))
      .dispatch(walk.groups());
}

void fold(runtime::Stream& stream, const Axes& axes, const View& patches, const View& image) {
  if (image.numel() == 0) return;
  const PlaneWalk walk(image, {.channels = 4});
  stream.launch(codegen::Variant("ops/pad/fold.comp", kPlaneThreads).dtype("X", image.dtype))
      .reads(patches)
      .writes(image)
      .arg(Steps(patches))
      .arg(Steps(image))
      .arg(walk)
      .arg(axes)
      .cost(16.0 * static_cast<double>(patches.numel()))
      .dispatch(walk.groups());
}

}  // namespace keel::ops
