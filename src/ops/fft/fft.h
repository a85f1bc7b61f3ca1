// The discrete Fourier transform, at any length.
#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

struct Transform {
  size_t dim = 0;
  int64_t length = 1;
  bool inverse = false;
  double scale = 1;
};

// The views have any strides, do not overlap, and have one size in the other dimensions. Both are
// in single or both in double precision.
//
// One of them may be real. A complex input is then the first length / 2 + 1 terms of a Hermitian
// sequence. A complex output may be shorter than `length`, and gets the first terms.
void fourier_transform(runtime::Stream& stream, const View& input, const View& output,
                       const Transform& transform);

}  // namespace keel::ops
