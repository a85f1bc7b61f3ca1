#include "ops/matmul/dots.h"

#include <algorithm>
#include <bit>

#include "gpu/capabilities.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kLeastTerms = 8;  // for each thread: fewer would not pay for adding up a team
constexpr int64_t kThreadsPerUnit = 2048;

struct DotsPlan {
  bool along_k = false;  // neighbouring threads are in one team
  int64_t team = 1;
  int64_t splits = 1;
  int64_t k_per_split = 0;
};

// Spreads each dot product over threads, and then over workgroups, until the device is full.
DotsPlan plan_dots(const View& a, const View& b, const gpu::Capabilities& capabilities) {
  const int64_t k = std::max<int64_t>(a.sizes[2], 1);
  if (capabilities.software && overridable("tile.as_gpu", 0) == 0 && k <= 4096)
    return {.k_per_split = k};
  const View& larger = a.sizes[1] > b.sizes[1] ? a : b;
  const int64_t dots = a.sizes[0] * a.sizes[1] * b.sizes[1];
  const int64_t to_fill = ceil_div(capabilities.compute_units * kThreadsPerUnit, dots);
  const int64_t most = ceil_div(k, kLeastTerms);

  DotsPlan plan;
  plan.along_k = larger.sizes[1] == 1 || larger.strides[2] <= larger.strides[1];
  // Either way, 32 neighbouring threads read neighbouring elements.
  const int64_t wanted = plan.along_k ? std::max<int64_t>(to_fill, 32) : to_fill;
  const int64_t limit =
      plan.along_k ? kThreads : kThreads / std::min<int64_t>(next_power_of_two(dots), 32);
  plan.team = std::min(next_power_of_two(std::min(wanted, most)), limit);
  const int64_t splits = is_real(a.dtype) ? std::min(to_fill, most / 2) / plan.team : 1;
  plan.k_per_split = round_up(ceil_div(k, std::max<int64_t>(splits, 1)), plan.team);
  plan.splits = ceil_div(k, plan.k_per_split);
  return plan;
}

}  // namespace

void multiply_by_dots(runtime::Stream& stream, const View& a, const View& b,
                      const ProductOutput& output) {
  const DotsPlan plan = plan_dots(a, b, stream.capabilities());
  with_splits(stream, plan.splits, output, [&](const ProductOutput& part) {
    const int64_t dots = part.target.numel();
    runtime::Launch launch = stream.launch(codegen::Variant("ops/matmul/dots.comp", kThreads)
                                               .dtype("IN", a.dtype)
                                               .dtype("OUT", part.target.dtype)
                                               .define("HAS_TEAMS", plan.team > 1));
    bind_output(launch, part);
    launch.fuses_output(part.target, 1);  // a thread has only one sum
    launch.reads(a).reads(b);
    bind_strides(launch, a);
    bind_strides(launch, b);
    launch.u32(dots)
        .divisor(b.sizes[1])
        .divisor(a.sizes[1])
        .divisor(a.sizes[0])
        .u32(a.sizes[2])
        .u32(plan.k_per_split)
        .u32(plan.team)
        .u32(plan.along_k)
        // Without a tile's reuse, each term costs many times what it does in a tiled product.
        .cost(32 * static_cast<double>(dots) * static_cast<double>(plan.k_per_split))
        .dispatch(ceil_div(dots, kThreads / plan.team));
  });
}

}  // namespace keel::ops
