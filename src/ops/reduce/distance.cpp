#include "ops/reduce/distance.h"

#include <cmath>

namespace keel::ops {
namespace {

constexpr int64_t kWorkgroupSize = 128;

// Each of `threads` loops over `steps`.
runtime::Launch start(runtime::Stream& stream, const DistanceProblem& problem, bool backward,
                      int64_t threads, int64_t steps) {
  const double order = problem.order;
  const char* norm = order == 0          ? "count"
                     : order == 1        ? "taxicab"
                     : order == 2        ? "euclidean"
                     : std::isinf(order) ? "largest"
                                         : "general";
  to_u32(problem.first.numel());
  to_u32(problem.second.numel());
  to_u32(problem.first.sizes[0] * problem.first.sizes[1] * problem.second.sizes[1]);
  runtime::Launch launch =
      stream.launch(codegen::Variant("ops/reduce/distance.comp", kWorkgroupSize)
                        .text("NORM", norm)
                        .define("BACKWARD", backward));
  launch.reads(problem.first).reads(problem.second).u32(threads);
  launch.u32(problem.first.sizes[1]).u32(problem.second.sizes[1]).u32(problem.first.sizes[2]);
  launch.f32(order).u32(problem.condensed);
  const double work = static_cast<double>(threads) * static_cast<double>(steps);
  launch.cost(32 * work, 4 * work);
  return launch;
}

}  // namespace

void distances(runtime::Stream& stream, const DistanceProblem& problem, const View& result) {
  if (result.numel() == 0) return;
  const int64_t pairs = problem.first.sizes[0] * problem.first.sizes[1] * problem.second.sizes[1];
  start(stream, problem, false, pairs, problem.first.sizes[2])
      .writes(result)
      .dispatch(ceil_div(pairs, kWorkgroupSize));
}

void distances_backward(runtime::Stream& stream, const DistanceProblem& problem,
                        const View& grad_result, const View& result, const View& grad_first) {
  if (grad_first.numel() == 0) return;
  start(stream, problem, true, grad_first.numel(), problem.second.sizes[1])
      .reads(result)
      .reads(grad_result)
      .writes(grad_first)
      .dispatch(ceil_div(grad_first.numel(), kWorkgroupSize));
}

}  // namespace keel::ops
