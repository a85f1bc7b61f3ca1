#include "ops/tile/plan.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <vector>

#include "ops/tile/candidates.h"
#include "ops/tuning/tuning.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

using Candidate = TileCandidate;
using Candidates = std::span<const Candidate>;

// A compute unit's multiply-adds in one cycle, and other costs in cycles.
constexpr double kFmaRate = 100;
constexpr double kMatrixRate = 850;
constexpr double kPairedRate = 250;
constexpr double kFmaStepLatency = 700;
constexpr double kMatrixStepLatency = 1000;
constexpr double kTileLatency = 2500;
constexpr double kSecondPassLatency = 6000;
constexpr double kBytesPerCycle = 12;
constexpr int64_t kMostPartialBytes = 128 * kMiB;

// Null if the tile library cannot use the device's matrix cores for that type.
const gpu::MatrixShape* fragment_for(DType dtype, const gpu::Capabilities& capabilities) {
  const gpu::MatrixShape* fragment = capabilities.matrix_shape(dtype);
  const auto divides_tiles = [](uint32_t size) { return size == 8 || size == 16; };
  const bool usable = fragment != nullptr && capabilities.subgroups && divides_tiles(fragment->m) &&
                      divides_tiles(fragment->n) && divides_tiles(fragment->k);
  return usable && overridable("tile.matrix", 1) != 0 ? fragment : nullptr;
}

bool is_paired(const TilePlan& plan) {
  return plan.core == TileCore::Matrix && plan.problem.dtype == DType::F32;
}

// The twin of the layouts in core_fma.glsl and core_matrix.glsl.
int64_t shared_bytes(const TilePlan& plan) {
  if (plan.core == TileCore::Direct) return 0;
  const TileShape& shape = plan.shape;
  const auto operand = [&](int64_t lines, bool along_k) {
    if (plan.core == TileCore::Fma) return shape.k * ((4 * lines) + (along_k ? 20 : 0));
    return ((2 * lines * shape.k) + (16 * (along_k ? 16 : shape.k))) * (is_paired(plan) ? 2 : 1);
  };
  const int64_t stages = shape.stages * (operand(shape.m, plan.problem.a_along_k) +
                                         operand(shape.n, plan.problem.b_along_k));
  const int64_t parts = (shape.m / shape.part_m) * (shape.n / shape.part_n);
  return std::max(stages, parts * plan.fragment.m * 4 * (shape.part_n + 8)) +
         (plan.problem.shared_bytes_per_line * (shape.m + shape.n));
}

// Says whether the device can run that shape.
bool set_shape(TilePlan& plan, const TileShape& shape, const gpu::Capabilities& capabilities) {
  plan.shape = shape;
  plan.threads = (shape.m / shape.part_m) * (shape.n / shape.part_n) *
                 (plan.core == TileCore::Matrix ? capabilities.subgroup_size : 1);
  if (shared_bytes(plan) > capabilities.max_shared_bytes) plan.shape.stages = 1;
  return plan.threads <= capabilities.max_workgroup_size &&
         shared_bytes(plan) <= capabilities.max_shared_bytes;
}

void set_splits(TilePlan& plan, int64_t wanted) {
  const int64_t k = std::max<int64_t>(plan.problem.k, 1);
  plan.k_per_split = round_up(ceil_div(k, wanted), plan.shape.k);
  plan.splits = ceil_div(k, plan.k_per_split);
}

double rate_of(const TilePlan& plan) {
  if (plan.core != TileCore::Matrix) return kFmaRate;
  // Matrix cores are limited by the cache, which serves half of a 128-byte line less efficiently.
  const double along_k = plan.shape.k * size_of(plan.problem.dtype) < 128 ? 0.94 : 1;
  return (is_paired(plan) ? kPairedRate : kMatrixRate) * (plan.problem.a_along_k ? along_k : 1) *
         (plan.problem.b_along_k ? along_k : 1);
}

double estimate_cycles(const TilePlan& plan, const Candidate& candidate, int64_t units) {
  const TileShape& shape = plan.shape;
  const double rate = rate_of(plan);
  const double step =
      static_cast<double>(shape.m * shape.n * shape.k) / (rate * candidate.efficiency);
  const double steps = static_cast<double>(plan.k_per_split) / static_cast<double>(shape.k);
  const double store = static_cast<double>(shape.m * shape.n) * 4 / kBytesPerCycle / 4;
  const double latency = plan.core == TileCore::Matrix ? kMatrixStepLatency : kFmaStepLatency;
  // Tiles that share a unit share its arithmetic, and hide each other's latency.
  const auto wave = [&](int64_t tiles) {
    const auto count = static_cast<double>(tiles);
    return tiles == 0
               ? 0
               : kTileLatency + (count * store) + (steps * std::max((count + 0.2) * step, latency));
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

struct Estimate {
  TilePlan plan;
  double cycles = std::numeric_limits<double>::infinity();
};

const Estimate& cheaper(const Estimate& a, const Estimate& b) {
  return b.cycles < a.cycles ? b : a;
}

// With the number of splits that takes the least time.
Estimate estimate(TilePlan plan, const Candidate& candidate, int64_t units,
                  const gpu::Capabilities& capabilities) {
  Estimate best;
  if (!set_shape(plan, candidate.shape, capabilities)) return best;
  const TileProblem& problem = plan.problem;
  const int64_t most_splits = problem.may_split && plan.core != TileCore::Direct
                                  ? kMostPartialBytes / (4 * problem.batch * problem.m * problem.n)
                                  : 1;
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
    if (cycles < best.cycles) best = {plan, cycles};
  }
  return best;
}

Estimate built_in(const TilePlan& plan, Candidates candidates, int64_t units,
                  const gpu::Capabilities& capabilities) {
  Estimate best;
  for (const Candidate& candidate : candidates) {
    const int64_t sums = candidate.shape.m * candidate.shape.n;
    const bool too_large =
        plan.core == TileCore::Fma && capabilities.registers <= 128 && sums > 4096;
    if (!candidate.by_default || too_large) continue;
    best = cheaper(best, estimate(plan, candidate, units, capabilities));
  }
  return best;
}

// Products of one bucket share their tuned parameters.
std::string bucket_of(const TilePlan& plan) {
  const TileProblem& problem = plan.problem;
  const auto side = [](int64_t size) { return size <= 128 ? 'S' : (size <= 1024 ? 'M' : 'L'); };
  const char* type = problem.dtype != DType::F32 ? "half" : (is_paired(plan) ? "paired" : "f32");
  return fmt::format("{}.{}.{}{}.{}{}{}", problem.family, type, problem.a_along_k ? 'N' : 'T',
                     problem.b_along_k ? 'T' : 'N', side(problem.batch * problem.m),
                     side(problem.n), problem.k <= 2048 ? 'S' : 'L');
}

// The fields as decimal digits, which keep their meaning when the candidates change.
int64_t code_of(const TileShape& shape) {
  int64_t code = 0;
  for (const int64_t field : {shape.m, shape.n, shape.k, shape.part_m, shape.part_n}) {
    code = (code * 1000) + field;
  }
  return (code * 10) + shape.stages;
}

int64_t padded_size(const TilePlan& plan) {
  return round_up(plan.problem.m, plan.shape.m) * round_up(plan.problem.n, plan.shape.n);
}

Estimate tuned_for_device(const TilePlan& plan, Candidates candidates, int64_t units,
                          const gpu::Capabilities& capabilities, Tuning& tuning) {
  // Few drivers say how many units they have, and that decides how far k is split.
  constexpr auto kPercentsOfUnits = std::to_array<int64_t>({50, 200, 400});
  const std::string bucket = bucket_of(plan);
  if (plan.core != TileCore::Direct) {
    units = ceil_div(units * tuning.choose(bucket + ".units", kPercentsOfUnits).value_or(100), 100);
  }
  const Estimate usual = built_in(plan, candidates, units, capabilities);
  std::vector<int64_t> codes;
  for (const Candidate& candidate : candidates) {
    TilePlan trial = plan;
    if (set_shape(trial, candidate.shape, capabilities)) codes.push_back(code_of(candidate.shape));
  }
  const std::optional<int64_t> code = tuning.choose(bucket + ".tile", codes);
  if (!code) return usual;
  const auto winner = std::ranges::find(candidates, *code,
                                        [](const Candidate& each) { return code_of(each.shape); });
  const Estimate found = estimate(plan, *winner, units, capabilities);
  // The winner was timed on sizes that it divides. On others it may multiply too much padding.
  return 4 * padded_size(found.plan) <= 5 * padded_size(usual.plan) ? found : usual;
}

Estimate choose_shape(const TilePlan& plan, Candidates candidates,
                      const gpu::Capabilities& capabilities) {
  const int64_t units = std::max<int64_t>(capabilities.compute_units, 1);
  if (overridable("tile.m", 0) != 0) {
    const TileShape forced{overridable("tile.m", 0),      overridable("tile.n", 0),
                           overridable("tile.k", 0),      overridable("tile.part_m", 0),
                           overridable("tile.part_n", 0), overridable("tile.stages", 1)};
    if (std::min({forced.m, forced.n, forced.k, forced.part_m, forced.part_n}) <= 0) return {};
    return estimate(plan, {forced, 1, 2}, units, capabilities);
  }
  Tuning& tuning = Tuning::of(capabilities);
  return tuning.in_use() ? tuned_for_device(plan, candidates, units, capabilities, tuning)
                         : built_in(plan, candidates, units, capabilities);
}

Estimate choose_core(const TileProblem& problem, const gpu::Capabilities& capabilities) {
  if (capabilities.software && overridable("tile.as_gpu", 0) == 0) {
    return choose_shape({.problem = problem, .core = TileCore::Direct}, direct_tiles(),
                        capabilities);
  }
  const auto on_matrix_cores = [&](const gpu::MatrixShape& fragment, Candidates candidates) {
    return choose_shape({.problem = problem,
                         .core = TileCore::Matrix,
                         .fragment = fragment,
                         .width = 16 / size_of(problem.dtype)},
                        candidates, capabilities);
  };
  if (const gpu::MatrixShape* fragment = fragment_for(problem.dtype, capabilities)) {
    return on_matrix_cores(
        *fragment, problem.matrix_candidates.empty() ? matrix_tiles() : problem.matrix_candidates);
  }
  const Estimate plain = choose_shape(
      {.problem = problem, .core = TileCore::Fma},
      problem.fma_candidates.empty() ? fma_tiles() : problem.fma_candidates, capabilities);
  if (problem.dtype != DType::F32 || !problem.may_pair) return plain;
  // Software drivers have no bf16 matrices, so tests run the same kernel in fp16's narrow range.
  const gpu::MatrixShape* fragment =
      fragment_for(capabilities.software ? DType::F16 : DType::BF16, capabilities);
  if (fragment == nullptr) return plain;
  const Estimate paired = on_matrix_cores(*fragment, paired_tiles());
  return overridable("tile.pairs", 0) != 0 ? paired : cheaper(plain, paired);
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
    variant.dtype("FRAGMENT_TYPE", fragment.input)
        .define("FRAGMENT_M", fragment.m)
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
  TilePlan plan = choose_core(problem, capabilities).plan;
  if (plan.threads == 0) throw BadValue("the tuned tile does not fit this device");
  if (problem.may_split && plan.core != TileCore::Direct) {
    set_splits(plan, overridable("tile.splits", plan.splits));
  }
  return plan;
}

}  // namespace keel::ops
