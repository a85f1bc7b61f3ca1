#include "ops/rnn/plan.h"

#include <algorithm>

#include "ops/tile/plan.h"
#include "support/arithmetic.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;
// Rearranging the weights, which the fused forms need, costs as much as a few steps.
constexpr int64_t kFewestFusedSteps = 4;
// A resident workgroup reads all the weights in every step. A compute unit reads this much in the
// time of a dispatch and its barrier.
constexpr int64_t kMostResidentBytes = 96 * kKiB;
// The multiply-adds of a step for each compute unit, above which the tile library's better rate
// repays its second dispatch.
constexpr int64_t kMostTiledTerms = 256 * kKiB;
constexpr int64_t kMostTiledTermsBesideMatrixCores = 128 * kKiB;

StepForm choose_form(const StepProblem& problem, const gpu::Capabilities& capabilities) {
  if (problem.steps < kFewestFusedSteps) return StepForm::Given;
  const int64_t units = std::max<int64_t>(capabilities.compute_units, 1);
  const int64_t weights = problem.depth * problem.sum_parts * problem.units;
  const int64_t samples = problem.directions * problem.batch;
  if (ceil_div(samples, units) * weights * size_of(problem.dtype) <= kMostResidentBytes) {
    return StepForm::Resident;
  }
  const bool matrix_cores = capabilities.matrix_shape(problem.dtype) != nullptr;
  const int64_t most = matrix_cores ? kMostTiledTermsBesideMatrixCores : kMostTiledTerms;
  return capabilities.software || samples * weights > most * units ? StepForm::Given
                                                                   : StepForm::Tiled;
}

StepPlan plan_tiled(const StepProblem& problem, const gpu::Capabilities& capabilities) {
  StepPlan plan{.form = StepForm::Tiled, .threads = overridable("rnn.threads", kThreads)};
  plan.band = overridable("rnn.band", problem.batch < 3 ? 1 : 4);
  plan.ahead = overridable("rnn.ahead", plan.band == 1 ? 8 : 4);
  plan.tile_samples = plan.band;
  plan.tile_units = 2 * problem.quad_units();
  const auto can_double = [&] {
    return 2 * plan.tile_samples * plan.tile_units <= plan.threads &&
           problem.directions * ceil_div(problem.batch, plan.tile_samples) *
                   ceil_div(problem.units, plan.tile_units) >=
               2 * int64_t{capabilities.compute_units};
  };
  // A square tile reads the least.
  while (can_double()) {
    const int64_t columns = 4 * plan.tile_units / problem.quad_units();
    const bool taller = plan.tile_samples < std::min(columns, problem.batch);
    (taller ? plan.tile_samples : plan.tile_units) *= 2;
  }
  plan.tile_samples = overridable("rnn.samples", plan.tile_samples);
  plan.tile_units = overridable("rnn.quads", plan.tile_units / problem.quad_units());
  plan.tile_units =
      std::min(plan.tile_units * problem.quad_units(), plan.threads / plan.tile_samples);
  return plan;
}

}  // namespace

StepPlan plan_steps(const StepProblem& problem, const gpu::Capabilities& capabilities) {
  const auto form = static_cast<StepForm>(
      overridable("rnn.form", static_cast<int64_t>(choose_form(problem, capabilities))));
  const int64_t all_units = next_power_of_two(std::max<int64_t>(problem.units, 16));
  if (form == StepForm::Resident && all_units <= kThreads) {
    const int64_t threads = capabilities.software ? all_units : kThreads;
    return {.form = form,
            .threads = overridable("rnn.threads", threads),
            .tile_units = all_units,
            .ahead = overridable("rnn.ahead", 8)};
  }
  if (form != StepForm::Given) return plan_tiled(problem, capabilities);
  constexpr int64_t kUnitsInALine = 32;
  StepPlan plan{
      .threads = kThreads, .tile_samples = kThreads / kUnitsInALine, .tile_units = kUnitsInALine};
  if (problem.steps < kFewestFusedSteps) return plan;
  const TilePlan tiles = plan_tiles({.dtype = problem.dtype,
                                     .m = problem.batch,
                                     .n = problem.sum_parts * problem.units,
                                     .k = problem.depth,
                                     .batch = problem.directions,
                                     .may_split = true},
                                    capabilities);
  plan.packs = true;
  plan.splits = overridable("rnn.splits", tiles.splits);
  return plan;
}

}  // namespace keel::ops
