#include "ops/pointwise/divisors.h"

#include <algorithm>

#include "ops/index/walk.h"

namespace keel::ops {
namespace {

// A failure follows what its entry writes, so this claims to update the results.
void check(runtime::Stream& stream, const View& divisors, DType compute, const View& results) {
  if (divisors.numel() == 0) return;
  Dims distinct = divisors.sizes;
  for (size_t dim = 0; dim < distinct.size(); ++dim) {
    if (divisors.strides[dim] == 0) distinct[dim] = 1;
  }
  Walk walk(distinct, {&divisors.strides});
  walk.merge_in_memory_order();
  runtime::Launch launch = stream.launch(walk.variant("ops/pointwise/divisors.comp"));
  launch.reads(divisors)
      .updates(results)
      .checks_indices("ZeroDivisionError: integer division or remainder by zero")
      .u32(size_of(divisors.dtype))
      .u32(std::min(size_of(divisors.dtype), size_of(compute)))
      .u32(walk.count());
  walk.append_to(launch).cost(static_cast<double>(walk.count())).dispatch(walk.groups());
}

}  // namespace

void with_checked_divisors(runtime::Stream& stream, const View& divisors, DType compute,
                           const View& results, const std::function<void()>& divide) {
  std::optional<runtime::Scratch> saved;
  if (divisors.data == results.data) {
    saved = stream.scratch(divisors.dtype, divisors.sizes);
    stream.copy(saved->view(), divisors);
  }
  divide();
  check(stream, saved ? saved->view() : divisors, compute, results);
}

}  // namespace keel::ops
