// Random numbers from Philox. An element's value depends on its row-major position, not on strides.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// One offset serves a whole tensor.
struct RandomKey {
  uint64_t seed;
  uint64_t offset;
};

enum class Distribution : uint8_t {
  Uniform,      // from, to
  Bernoulli,    // probability
  Normal,       // mean, standard deviation
  LogNormal,    // the same, of the logarithm
  Exponential,  // rate
  Geometric,    // probability
  Cauchy,       // median, half width
  Integer,      // see draw_integers()
};

void draw(runtime::Stream& stream, RandomKey key, const View& target, Distribution distribution,
          double first, double second = 0);

// From `base` to base + range - 1. A range of 0 means 2^64.
void draw_integers(runtime::Stream& stream, RandomKey key, const View& target, int64_t base,
                   uint64_t range);

enum class Sampler : uint8_t {
  Gamma,     // shape
  LogGamma,  // the logarithm of the same sample
  Poisson,   // mean
  Binomial,  // trials, probability
};

// All views are contiguous fp32, of one size.
void sample(runtime::Stream& stream, RandomKey key, const View& target, Sampler sampler,
            const View& first, const std::optional<View>& second);

}  // namespace keel::ops
