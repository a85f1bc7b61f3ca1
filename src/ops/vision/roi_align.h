// RoIAlign. Maps and bins are volumes (planes.h); `regions` is contiguous fp32, (count, 5).
#pragma once

#include <cstdint>

#include "runtime/stream.h"

namespace keel::ops {

struct RoiSampling {
  float scale;
  int32_t samples;   // along each side of a bin; unless positive, one for each element it spans
  uint32_t aligned;  // whether coordinates are shifted by half an element
};

void roi_align(runtime::Stream& stream, RoiSampling sampling, const View& maps, const View& regions,
               const View& bins);

void roi_align_backward(runtime::Stream& stream, RoiSampling sampling, const View& gradient,
                        const View& regions, const View& result);

}  // namespace keel::ops
