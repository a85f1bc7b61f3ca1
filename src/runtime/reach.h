// How much of a tensor one kernel can be given, and how to part a larger one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "memory/view.h"
#include "support/arithmetic.h"
#include "support/overrides.h"

namespace keel::runtime {

// Kernels index elements in 32 bits, which some take as signed.
inline int64_t most_elements() { return overridable("launch.elements", 2 * kGiB); }

// Kernels that take single bytes use all 32 bits. A Launch refuses any view that is beyond reach.
inline bool in_reach(const View& view) {
  return view.extent() <= (size_of(view.dtype) == 1 ? (2 * most_elements()) - 1 : most_elements());
}

inline void check_reach(const View& view) {
  if (in_reach(view)) return;
  throw Unsupported("a tensor that spans {} elements is beyond this kernel's 32-bit indices",
                    view.extent());
}

// The dimension that spans the most memory.
inline size_t widest_dim(const View& view) {
  const auto span = [&](size_t dim) { return (view.sizes[dim] - 1) * view.strides[dim]; };
  size_t widest = 0;
  for (size_t dim = 1; dim < view.rank(); ++dim) {
    if (span(dim) > span(widest)) widest = dim;
  }
  return widest;
}

struct Half {
  int64_t start;
  int64_t length;

  View of(const View& view, size_t dim) const { return view.narrow(dim, start, length); }
};

// The first is even, several times over, to keep both aligned.
inline std::array<Half, 2> halves(int64_t size) {
  const int64_t first = size >= 64 ? size / 32 * 16 : size / 2;
  return {{{0, first}, {first, size - first}}};
}

}  // namespace keel::runtime
