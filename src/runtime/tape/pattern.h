// Which bytes of its range a view touches.
#pragma once

#include <cstdint>

#include "memory/view.h"

namespace keel::runtime {

// Whether the elements fill their range, in some order of the dimensions.
inline bool is_dense(const View& view) {
  const int64_t count = view.numel();
  for (int64_t covered = 1; covered < count;) {
    size_t dim = 0;
    while (dim < view.rank() && (view.sizes[dim] == 1 || view.strides[dim] != covered)) ++dim;
    if (dim == view.rank()) return false;
    covered *= view.sizes[dim];
  }
  return true;
}

// 0 for all of them. Otherwise a hash, in which the order of the dimensions plays no part.
inline uint32_t pattern_of(const View& view) {
  if (is_dense(view)) return 0;
  constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;
  uint64_t sum = size_of(view.dtype) * kMixer;
  for (size_t dim = 0; dim < view.rank(); ++dim) {
    if (view.sizes[dim] == 1) continue;
    const uint64_t mixed = ((view.sizes[dim] * kMixer) + view.strides[dim]) * kMixer;
    sum += (mixed ^ (mixed >> 29U)) * kMixer;
  }
  return static_cast<uint32_t>(sum >> 32U) | 1U;
}

}  // namespace keel::runtime
