#include "ops/random/random.h"

#include <algorithm>
#include <cmath>

#include "runtime/reach.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;

struct Parameters {
  int64_t base = 0;
  uint64_t range = 0;
  float first = 0;
  float second = 0;
};

void launch_draw(runtime::Stream& stream, RandomKey key, const View& target,
                 Distribution distribution, const Parameters& parameters) {
  if (!target.is_contiguous()) {
    const runtime::Scratch dense = stream.scratch(target.dtype, target.sizes);
    launch_draw(stream, key, dense.view(), distribution, parameters);
    return stream.copy(target, dense.view());
  }
  const View flat = View::contiguous(target.data, target.dtype, {target.numel()});
  const int64_t most = runtime::most_elements();
  for (int64_t start = 0; start < flat.numel(); start += most) {
    const View part = flat.narrow(0, start, std::min(most, flat.numel() - start));
    // Parts differ in the offset's top bits, which no run of a generator reaches.
    const auto part_bits = static_cast<uint64_t>(start / most) << 56U;
    stream
        .launch(codegen::Variant("ops/random/draw.comp", kThreads)
                    .dtype("X", part.dtype)
                    .define("DISTRIBUTION", static_cast<int64_t>(distribution)))
        .writes(part)
        .random_key(key.seed, key.offset ^ part_bits)
        .arg(parameters)
        .u32(part.numel())
        .u32(part.is_aligned(4 * size_of(part.dtype)))
        .cost(100.0 * static_cast<double>(part.numel()))
        .dispatch(ceil_div(part.numel(), 4 * kThreads));
  }
}

}  // namespace

void draw(runtime::Stream& stream, RandomKey key, const View& target, Distribution distribution,
          double first, double second) {
  Parameters parameters;
  if (distribution == Distribution::Bernoulli) {
    parameters.range = std::llround(std::ldexp(first, 32));
  } else if (distribution == Distribution::Exponential) {
    first = 1 / first;
  } else if (distribution == Distribution::Geometric) {
    first = -1 / std::log1p(-first);
  }
  parameters.first = static_cast<float>(first);
  parameters.second = static_cast<float>(second);
  launch_draw(stream, key, target, distribution, parameters);
}

void draw_integers(runtime::Stream& stream, RandomKey key, const View& target, int64_t base,
                   uint64_t range) {
  launch_draw(stream, key, target, Distribution::Integer, {.base = base, .range = range});
}

void sample(runtime::Stream& stream, RandomKey key, const View& target, Sampler sampler,
            const View& first, const std::optional<View>& second) {
  if (target.numel() == 0) return;
  stream
      .launch(codegen::Variant("ops/random/sample.comp", kThreads)
                  .define("SAMPLER", static_cast<int64_t>(sampler)))
      .reads(first)
      .reads(second)
      .writes(target)
      .random_key(key.seed, key.offset)
      .u32(target.numel())
      .cost(1000.0 * static_cast<double>(target.numel()))
      .dispatch(ceil_div(target.numel(), kThreads));
}

}  // namespace keel::ops
