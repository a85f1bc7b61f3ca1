// Lets the kernels for int64 find the extremes of float64.
#pragma once

#include <ATen/ops/where.h>

#include <limits>

#include "aten/composed/compositions.h"

namespace keel::aten {

// Reverses the order of the negative ones, and so is its own inverse.
inline Tensor flip_negatives(const Tensor& bits) {
  return at::where(bits.lt(0), bits.bitwise_xor(std::numeric_limits<int64_t>::max()), bits);
}

// Integers in the order of the numbers, with -0 below 0 and NaN beyond that end.
inline Tensor ordering_keys(const Tensor& self, bool nan_is_largest) {
  require(self.scalar_type() == at::kDouble, "only float64 is ordered here");
  using Limits = std::numeric_limits<int64_t>;
  return flip_negatives(self.view(at::kLong))
      .masked_fill_(self.isnan(), nan_is_largest ? Limits::max() : Limits::min());
}

inline Tensor from_ordering_keys(const Tensor& keys) {
  return flip_negatives(keys).view(at::kDouble);
}

// The same, but the two zeros are equal.
inline Tensor comparison_keys(const Tensor& self, bool nan_is_largest) {
  return ordering_keys(self.add(0), nan_is_largest);
}

}  // namespace keel::aten
