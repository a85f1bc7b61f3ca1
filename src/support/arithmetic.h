// Integer helpers for sizes and grids.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "support/errors.h"

namespace keel {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
constexpr int64_t next_power_of_two(int64_t a) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(a)));
}

// A size, stride or count as a kernel takes it.
inline uint32_t to_u32(int64_t value) {
  if (value < 0 || value > std::numeric_limits<uint32_t>::max()) {
    throw Unsupported("a size or stride of {} does not fit this kernel's 32-bit indices", value);
  }
  return static_cast<uint32_t>(value);
}

// A kernel argument that turns division into a multiplication: see codegen/glsl/indexing.glsl.
// It is exact for every 32-bit numerator.
struct Divisor {
  uint32_t value = 1;
  uint32_t multiplier = 1;

  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(to_u32(divisor == 0 ? 1 : divisor)) {
    const uint64_t excess = std::bit_ceil(uint64_t{value}) - value;
    multiplier = static_cast<uint32_t>(((excess << 32U) / value) + 1);
  }
};

}  // namespace keel
