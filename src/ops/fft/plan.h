// How a length is factored: into stages, which each are a dispatch, and those into passes.
#pragma once

#include <cstdint>
#include <vector>

namespace keel::ops {

// A transform that a workgroup does in shared memory.
struct FourierStage {
  int64_t length = 1;
  std::vector<int64_t> radices;
};

// No stages if the length has a prime factor that is too large. `capacity` is the number of
// elements that a workgroup holds.
std::vector<FourierStage> plan_fourier(int64_t length, int64_t capacity, int64_t widest_radix);

}  // namespace keel::ops
