#include "ops/tile/demands.h"

#include <algorithm>

namespace keel::ops {
namespace {

// Arguments, addresses and counters.
constexpr int64_t kFmaOverhead = 24;
constexpr int64_t kMatrixOverhead = 32;
// An element on its way to shared memory, and its cursor.
constexpr int64_t kRegistersPerElement = 2;
// Between two slices of one iteration, a driver keeps up to this many sums twice.
constexpr int64_t kMostSumsInBetween = 20;

// Of both operands, in one step.
int64_t elements_per_thread(const TilePlan& plan) {
  return ceil_div((plan.shape.m + plan.shape.n) * plan.shape.k, plan.threads);
}

double share_on_fma_units(const TilePlan& plan, double moving) {
  constexpr double kPerValueRead = 0.6;
  constexpr double kPerIteration = 12;
  const TileShape& shape = plan.shape;
  const auto useful = static_cast<double>(shape.part_m * shape.part_n * shape.k);
  const double reading = kPerValueRead * static_cast<double>(shape.part_m + shape.part_n);
  const double looping = kPerIteration / static_cast<double>(plan.slices_at_once);
  return useful / (useful + (static_cast<double>(shape.k) * (reading + looping)) + moving);
}

double share_on_matrix_cores(const TilePlan& plan, double moving) {
  constexpr double kPerFragment = 4;  // to multiply two, or to load one
  const int64_t down = plan.shape.part_m / plan.fragment.m;
  const int64_t across = plan.shape.part_n / plan.fragment.n;
  const double each = kPerFragment * static_cast<double>(plan.shape.k) / plan.fragment.k;
  const double useful = each * static_cast<double>(down * across);
  return useful / (useful + (each * static_cast<double>(down + across)) + moving);
}

}  // namespace

// The twin of the layouts in core_fma.glsl and core_matrix.glsl.
int64_t shared_bytes(const TilePlan& plan) {
  if (plan.core == TileCore::Direct) return 0;
  const TileShape& shape = plan.shape;
  const auto operand = [&](int64_t lines, bool along_k) {
    if (plan.core == TileCore::Fma) return shape.k * ((4 * lines) + (along_k ? 20 : 0));
    return ((2 * lines * shape.k) + (16 * (along_k ? 16 : shape.k))) * (plan.is_paired() ? 2 : 1);
  };
  const int64_t stages = shape.stages * (operand(shape.m, plan.problem.a_along_k) +
                                         operand(shape.n, plan.problem.b_along_k));
  const int64_t parts = (shape.m / shape.part_m) * (shape.n / shape.part_n);
  return std::max(stages, parts * plan.fragment.m * 4 * (shape.part_n + 8)) +
         (plan.problem.shared_bytes_per_line * (shape.m + shape.n));
}

int64_t registers_needed(const TilePlan& plan) {
  const TileShape& shape = plan.shape;
  const int64_t sums = shape.m * shape.n / plan.threads;
  const int64_t slice = shape.part_m + shape.part_n;
  const int64_t loaders =
      (kRegistersPerElement * elements_per_thread(plan)) + plan.problem.loader_registers;
  if (plan.core == TileCore::Matrix) {
    const int64_t lanes = shape.part_m * shape.part_n / sums;
    const int64_t factors = slice * plan.fragment.k / 2 * plan.factor_copies / lanes;
    return sums + factors + loaders + kMatrixOverhead;
  }
  const int64_t in_between = plan.slices_at_once > 1 ? std::min(sums, kMostSumsInBetween) : 0;
  return sums + (slice * (plan.lean ? plan.slices_at_once : 2)) + in_between + loaders +
         kFmaOverhead;
}

std::pair<double, int64_t> rate_lean(const TilePlan& plan) {
  constexpr double kBestShare = 0.6;
  constexpr double kPerStep = 24;       // the barrier, and the loop
  constexpr double kPerWidePiece = 32;  // from memory to shared memory
  constexpr double kPerGatheredElement = 12;
  // What a compute unit of any of these GPUs can hold.
  constexpr int64_t kThreadsPerUnit = 768;
  constexpr int64_t kSharedBytesPerUnit = 64 * kKiB;
  const double per_element = plan.problem.loader_registers > 0
                                 ? kPerGatheredElement
                                 : kPerWidePiece / static_cast<double>(plan.width);
  const double moving = kPerStep + (per_element * static_cast<double>(elements_per_thread(plan)));
  const double share = plan.core == TileCore::Matrix ? share_on_matrix_cores(plan, moving)
                                                     : share_on_fma_units(plan, moving);
  const int64_t resident =
      std::min(kThreadsPerUnit / plan.threads, kSharedBytesPerUnit / shared_bytes(plan));
  return {share / kBestShare, std::max<int64_t>(resident, 1)};
}

}  // namespace keel::ops
