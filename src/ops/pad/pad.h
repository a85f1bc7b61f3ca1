// Padding from an image's own elements, and folding patches. All views are volumes (planes.h).
#pragma once

#include <cstdint>

#include "ops/resample/resample.h"

namespace keel::ops {

enum class Border : uint8_t { Reflect, Replicate };

// Each axis's `padding` is that before its first element.
void pad(runtime::Stream& stream, Border border, const Axes& axes, Pass pass, const View& from,
         const View& to);

// `patches` is (batch, channel, position in the window, row, column). The image is the axes'
// source.
void fold(runtime::Stream& stream, const Axes& axes, const View& patches, const View& image);

}  // namespace keel::ops
