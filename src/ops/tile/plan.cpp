#include "ops/tile/plan.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "support/tuning.h"

namespace keel::ops {
namespace {

using Candidate = TileCandidate;

// Efficiencies are from an H200, where the tiles on one unit seem to share 64 KiB of shared memory.
constexpr auto kFmaCandidates = std::to_array<Candidate>({
    {{128, 128, 8, 8, 8, 2}, 1.0, 2},
    {{128, 96, 8, 8, 12, 2}, 0.97, 3},
    {{128, 64, 8, 8, 8, 2}, 0.9, 4},
    {{64, 128, 8, 8, 8, 2}, 0.9, 4},
    {{64, 64, 16, 8, 4, 2}, 0.75, 3},
    {{32, 256, 8, 8, 8, 2}, 0.8, 3},
    {{32, 128, 16, 4, 8, 2}, 0.7, 2},
    {{32, 32, 32, 4, 4, 1}, 0.45, 6},
});

constexpr auto kMatrixCandidates = std::to_array<Candidate>({
    {{128, 128, 64, 64, 32, 1}, 1.0, 1},
    {{128, 256, 32, 64, 64, 1}, 1.17, 1},
    {{64, 64, 64, 32, 32, 1}, 0.45, 3},
});

// A compute unit's multiply-adds in one cycle, and other costs in cycles.
constexpr double kFmaRate = 100;
constexpr double kMatrixRate = 650;
constexpr double kStepLatency = 700;
constexpr double kTileLatency = 2500;
constexpr double kSecondPassLatency = 6000;
constexpr double kBytesPerCycle = 12;
constexpr int64_t kMostPartialBytes = 128 * kMiB;

TileCore choose_core(DType dtype, const gpu::Capabilities& capabilities) {
  if (capabilities.software && tuned("tile.as_gpu", 0) == 0) return TileCore::Direct;
  const gpu::MatrixShape* fragment = capabilities.matrix_shape(dtype);
  const auto divides_tiles = [](uint32_t size) { return size == 8 || size == 16; };
  const bool usable = fragment != nullptr && capabilities.subgroups && divides_tiles(fragment->m) &&
                      divides_tiles(fragment->n) && divides_tiles(fragment->k);
  return usable && tuned("tile.matrix", 1) != 0 ? TileCore::Matrix : TileCore::Fma;
}

// The twin of the layouts in core_fma.glsl and core_matrix.glsl.
int64_t shared_bytes(const TilePlan& plan) {
  const TileShape& shape = plan.shape;
  const auto operand = [&](int64_t lines, bool along_k) {
    if (plan.core == TileCore::Fma) return shape.k * ((4 * lines) + (along_k ? 20 : 0));
    return (2 * lines * shape.k) + (16 * (along_k ? lines : shape.k));
  };
  const int64_t stages = shape.stages * (operand(shape.m, plan.problem.a_along_k) +
                                         operand(shape.n, plan.problem.b_along_k));
  const int64_t parts = (shape.m / shape.part_m) * (shape.n / shape.part_n);
  return std::max(stages, parts * plan.fragment.m * 4 * (shape.part_n + 8)) +
         (plan.problem.shared_bytes_per_line * (shape.m + shape.n));
}

void set_shape(TilePlan& plan, const TileShape& shape, const gpu::Capabilities& capabilities) {
  plan.shape = shape;
  plan.threads = (shape.m / shape.part_m) * (shape.n / shape.part_n) *
                 (plan.core == TileCore::Matrix ? capabilities.subgroup_size : 1);
  if (shared_bytes(plan) > capabilities.max_shared_bytes) plan.shape.stages = 1;
}

void set_splits(TilePlan& plan, int64_t wanted) {
  const int64_t k = std::max<int64_t>(plan.problem.k, 1);
  plan.k_per_split = round_up(ceil_div(k, wanted), plan.shape.k);
  plan.splits = ceil_div(k, plan.k_per_split);
}

double rate_of(const TilePlan& plan) {
  if (plan.core != TileCore::Matrix) return kFmaRate;
  // Matrix cores are limited by the cache, which serves half of a 128-byte line less efficiently.
  const double along_k = plan.shape.k * size_of(plan.problem.dtype) < 128 ? 0.89 : 1;
  return kMatrixRate * (plan.problem.a_along_k ? along_k : 1) *
         (plan.problem.b_along_k ? along_k : 1);
}

double estimate_cycles(const TilePlan& plan, const Candidate& candidate, int64_t units) {
  const TileShape& shape = plan.shape;
  const double rate = rate_of(plan);
  const double step =
      static_cast<double>(shape.m * shape.n * shape.k) / (rate * candidate.efficiency);
  const double steps = static_cast<double>(plan.k_per_split) / static_cast<double>(shape.k);
  const double store = static_cast<double>(shape.m * shape.n) * 4 / kBytesPerCycle / 4;
  // Tiles that share a unit share its arithmetic, and hide each other's latency.
  const auto wave = [&](int64_t tiles) {
    const auto count = static_cast<double>(tiles);
    return tiles == 0 ? 0
                      : kTileLatency + (count * store) +
                            (steps * std::max((count + 0.2) * step, kStepLatency));
  };
  const int64_t tiles = ceil_div(plan.groups(), units);
  const int64_t full_waves = tiles / candidate.resident;
  double cycles = (static_cast<double>(full_waves) * wave(candidate.resident)) +
                  wave(tiles % candidate.resident);
  if (plan.splits > 1) {
    const TileProblem& problem = plan.problem;
    const auto partials = static_cast<double>(plan.splits * problem.batch * problem.m * problem.n);
    cycles += kSecondPassLatency + (40 * static_cast<double>(plan.splits)) +
              (partials * 4 / (kBytesPerCycle * static_cast<double>(units)));
  }
  return cycles;
}

TilePlan cheapest_plan(TilePlan plan, std::span<const Candidate> candidates,
                       const gpu::Capabilities& capabilities) {
  const TileProblem& problem = plan.problem;
  const int64_t units = std::max<int64_t>(capabilities.compute_units, 1);
  const int64_t most_splits =
      problem.may_split ? kMostPartialBytes / (4 * problem.batch * problem.m * problem.n) : 1;
  TilePlan best = plan;
  double least = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : candidates) {
    set_shape(plan, candidate.shape, capabilities);
    if (plan.threads > capabilities.max_workgroup_size ||
        shared_bytes(plan) > capabilities.max_shared_bytes) {
      continue;
    }
    set_splits(plan, 1);
    const int64_t tiles = plan.groups();
    // Only the splits that just fill each unit with a whole number of tiles can be best.
    int64_t previous = 0;
    for (int64_t per_unit = 0; per_unit <= 4 * candidate.resident; ++per_unit) {
      const int64_t splits = std::max<int64_t>(std::min(per_unit * units / tiles, most_splits), 1);
      if (splits == previous) continue;
      previous = splits;
      set_splits(plan, splits);
      const double cycles = estimate_cycles(plan, candidate, units);
      if (cycles < least) {
        least = cycles;
        best = plan;
      }
    }
  }
  return best;
}

TileShape tuned_shape(const TileShape& shape) {
  return {tuned("tile.m", shape.m),           tuned("tile.n", shape.n),
          tuned("tile.k", shape.k),           tuned("tile.part_m", shape.part_m),
          tuned("tile.part_n", shape.part_n), tuned("tile.stages", shape.stages)};
}

}  // namespace

codegen::Variant TilePlan::variant(const char* shader, bool a_wide, bool b_wide) const {
  codegen::Variant variant(shader, threads);
  variant.dtype("IN", problem.dtype)
      .define("CORE", static_cast<int64_t>(core))
      .define("TILE_M", shape.m)
      .define("TILE_N", shape.n)
      .define("TILE_K", shape.k)
      .define("PART_M", shape.part_m)
      .define("PART_N", shape.part_n)
      .define("STAGES", shape.stages)
      .define("WIDE", width)
      .define("A_ALONG_K", problem.a_along_k)
      .define("B_ALONG_K", problem.b_along_k)
      .define("A_WIDTH", a_wide ? width : 1)
      .define("B_WIDTH", b_wide ? width : 1);
  if (core == TileCore::Matrix) {
    variant.define("FRAGMENT_M", fragment.m)
        .define("FRAGMENT_N", fragment.n)
        .define("FRAGMENT_K", fragment.k);
  }
  return variant;
}

TileGrid TilePlan::grid() const {
  return {to_u32(problem.m), to_u32(problem.n), to_u32(problem.k), to_u32(k_per_split),
          to_u32(splits)};
}

int64_t TilePlan::groups() const {
  return ceil_div(problem.m, shape.m) * ceil_div(problem.n, shape.n) * problem.batch * splits;
}

double TilePlan::flops() const {
  return 2 * static_cast<double>(problem.batch * problem.m * problem.n) *
         static_cast<double>(problem.k);
}

TilePlan plan_tiles(const TileProblem& problem, const gpu::Capabilities& capabilities) {
  TilePlan plan;
  plan.problem = problem;
  plan.core = choose_core(problem.dtype, capabilities);
  if (plan.core == TileCore::Direct) {
    set_shape(plan, tuned_shape({16, 32, 4, 16, 4, 1}), capabilities);
    set_splits(plan, 1);
    return plan;
  }
  std::span<const Candidate> candidates = kFmaCandidates;
  if (!problem.fma_candidates.empty()) candidates = problem.fma_candidates;
  if (plan.core == TileCore::Matrix) {
    plan.fragment = *capabilities.matrix_shape(problem.dtype);
    plan.width = 8;
    candidates = kMatrixCandidates;
  }
  if (tuned("tile.m", 0) != 0) {
    const Candidate forced{tuned_shape({}), 1, 2};
    plan = cheapest_plan(plan, {&forced, 1}, capabilities);
  } else {
    plan = cheapest_plan(plan, candidates, capabilities);
  }
  if (plan.threads == 0) throw BadValue("the tuned tile does not fit this device");
  if (problem.may_split) set_splits(plan, tuned("tile.splits", plan.splits));
  return plan;
}

}  // namespace keel::ops
