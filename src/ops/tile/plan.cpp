#include "ops/tile/plan.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "ops/tile/budget.h"
#include "ops/tile/candidates.h"
#include "ops/tile/demands.h"
#include "ops/tuning/tuning.h"
#include "support/lru_cache.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

using Candidate = TileCandidate;
using Candidates = std::span<const Candidate>;

// A compute unit's multiply-adds in one cycle, and other costs in cycles, as fitted on an H200.
constexpr double kFmaRate = 100;
constexpr double kMatrixRate = 1000;
constexpr double kPairedRate = 250;
constexpr double kFmaStepLatency = 700;
constexpr double kMatrixStepLatency = 1000;
constexpr double kTileLatency = 2500;
constexpr double kSecondPassLatency = 6000;
constexpr double kLatencyPerSplit = 40;  // the second pass adds them one after another
constexpr double kUnhiddenStep = 0.2;    // the part of one step that no other tile overlaps
constexpr double kBytesPerCycle = 12;
constexpr double kFmaStoreRate = 12;  // results in one cycle
constexpr double kMatrixStoreRate = 5.5;
constexpr int64_t kMostPartialBytes = 128 * kMiB;
constexpr int64_t kMostWavesOfSplits = 4;  // more would only add partial sums

constexpr int64_t kMostSlicesAtOnce = 4;   // by then the loop's own instructions hardly count
constexpr int64_t kMostLeanThreads = 512;  // so that two tiles can share a compute unit

// Null if the tile library cannot use the device's matrix cores for that type.
const gpu::MatrixShape* fragment_for(DType dtype, const gpu::Capabilities& capabilities) {
  const gpu::MatrixShape* fragment = capabilities.matrix_shape(dtype);
  const auto divides_tiles = [](uint32_t size) { return size == 8 || size == 16; };
  const bool usable = fragment != nullptr && capabilities.subgroups && divides_tiles(fragment->m) &&
                      divides_tiles(fragment->n) && divides_tiles(fragment->k);
  return usable && overridable("tile.matrix", 1) != 0 ? fragment : nullptr;
}

// The device, and the registers that a thread has on it.
struct Room {
  const gpu::Capabilities& device;
  int64_t registers;
};

// Says whether the device can run that shape, be it by spilling.
bool set_shape(TilePlan& plan, const TileShape& shape, const Room& room) {
  plan.shape = shape;
  plan.threads = (shape.m / shape.part_m) * (shape.n / shape.part_n) *
                 (plan.core == TileCore::Matrix ? room.device.subgroup_size : 1);
  if (shared_bytes(plan) > room.device.max_shared_bytes) plan.shape.stages = 1;
  if (plan.lean && plan.core == TileCore::Fma) {
    plan.slices_at_once = kMostSlicesAtOnce;
    while (plan.slices_at_once > 1 && registers_needed(plan) > room.registers) {
      plan.slices_at_once /= 2;
    }
  }
  return plan.threads <= room.device.max_workgroup_size &&
         shared_bytes(plan) <= room.device.max_shared_bytes;
}

// Such shapes spare a large GPU a last wave that is mostly empty. They are worth their kernels only
// where their rate has been measured.
bool is_in_between(const TilePlan& plan) {
  const int64_t sums = plan.shape.part_m * plan.shape.part_n;
  return plan.core == TileCore::Matrix && sums != next_power_of_two(sums);
}

// The candidates that fit in the registers, or else the one that comes closest.
std::vector<Candidate> those_that_fit(TilePlan plan, Candidates listed, const Room& room) {
  std::vector<Candidate> all(listed.begin(), listed.end());
  if (plan.core == TileCore::Direct || (plan.core == TileCore::Matrix && !plan.lean)) return all;
  for (const TileShape& shape : plan.lean ? lean_tiles(plan.core) : std::span<const TileShape>()) {
    std::erase_if(all, [&](const Candidate& each) { return each.shape == shape; });
    all.push_back({.shape = shape});
  }
  std::vector<Candidate> fitting;
  std::pair<int64_t, Candidate> closest{INT64_MAX, {}};
  for (Candidate candidate : all) {
    if (!set_shape(plan, candidate.shape, room)) continue;
    if (plan.lean) {
      if (plan.threads > kMostLeanThreads || is_in_between(plan)) continue;
      std::tie(candidate.efficiency, candidate.resident) = rate_lean(plan);
    }
    const int64_t needed = registers_needed(plan);
    if (needed <= room.registers) fitting.push_back(candidate);
    if (candidate.by_default && needed < closest.first) closest = {needed, candidate};
  }
  if (closest.first > room.registers) fitting.push_back(closest.second);
  return fitting;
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
  return (plan.is_paired() ? kPairedRate : kMatrixRate) * (plan.problem.a_along_k ? along_k : 1) *
         (plan.problem.b_along_k ? along_k : 1);
}

double estimate_cycles(const TilePlan& plan, const Candidate& candidate, int64_t units) {
  const TileShape& shape = plan.shape;
  const double rate = rate_of(plan);
  const double step =
      static_cast<double>(shape.m * shape.n * shape.k) / (rate * candidate.efficiency);
  const double steps = static_cast<double>(plan.k_per_split) / static_cast<double>(shape.k);
  const double store = static_cast<double>(shape.m * shape.n) /
                       (plan.core == TileCore::Matrix ? kMatrixStoreRate : kFmaStoreRate);
  const double latency = plan.core == TileCore::Matrix ? kMatrixStepLatency : kFmaStepLatency;
  // Tiles that share a unit share its arithmetic, and hide each other's latency.
  const auto wave = [&](int64_t tiles) {
    const auto count = static_cast<double>(tiles);
    return tiles == 0 ? 0
                      : kTileLatency + (count * store) +
                            (steps * std::max((count + kUnhiddenStep) * step, latency));
  };
  const int64_t tiles = ceil_div(plan.groups(), units);
  const int64_t full_waves = tiles / candidate.resident;
  double cycles = (static_cast<double>(full_waves) * wave(candidate.resident)) +
                  wave(tiles % candidate.resident);
  if (plan.splits > 1) {
    const TileProblem& problem = plan.problem;
    const auto partials = static_cast<double>(plan.splits * problem.batch * problem.m * problem.n);
    cycles += kSecondPassLatency + (kLatencyPerSplit * static_cast<double>(plan.splits)) +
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
Estimate estimate(TilePlan plan, const Candidate& candidate, int64_t units, const Room& room) {
  Estimate best;
  if (!set_shape(plan, candidate.shape, room)) return best;
  const TileProblem& problem = plan.problem;
  const int64_t most_splits = problem.may_split && plan.core != TileCore::Direct
                                  ? kMostPartialBytes / (4 * problem.batch * problem.m * problem.n)
                                  : 1;
  set_splits(plan, 1);
  const int64_t tiles = plan.groups();
  // Only the splits that just fill each unit with a whole number of tiles can be best.
  int64_t previous = 0;
  for (int64_t per_unit = 0; per_unit <= kMostWavesOfSplits * candidate.resident; ++per_unit) {
    const int64_t splits = std::max<int64_t>(std::min(per_unit * units / tiles, most_splits), 1);
    if (splits == previous) continue;
    previous = splits;
    set_splits(plan, splits);
    const double cycles = estimate_cycles(plan, candidate, units);
    if (cycles < best.cycles) best = {plan, cycles};
  }
  return best;
}

Estimate built_in(const TilePlan& plan, Candidates candidates, int64_t units, const Room& room) {
  Estimate best;
  for (const Candidate& candidate : candidates) {
    if (!candidate.by_default) continue;
    best = cheaper(best, estimate(plan, candidate, units, room));
  }
  return best;
}

// Products of one bucket share their tuned parameters.
std::string bucket_of(const TilePlan& plan) {
  const TileProblem& problem = plan.problem;
  const auto side = [](int64_t size) { return size <= 128 ? 'S' : (size <= 1024 ? 'M' : 'L'); };
  const char* type = problem.dtype != DType::F32 ? "half" : (plan.is_paired() ? "paired" : "f32");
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
                          const Room& room, Tuning& tuning) {
  // Few drivers say how many units they have, and that decides how far k is split.
  constexpr auto kPercentsOfUnits = std::to_array<int64_t>({50, 200, 400});
  const std::string bucket = bucket_of(plan);
  if (plan.core != TileCore::Direct) {
    units = ceil_div(units * tuning.choose(bucket + ".units", kPercentsOfUnits).value_or(100), 100);
  }
  const Estimate usual = built_in(plan, candidates, units, room);
  std::vector<int64_t> codes;
  for (const Candidate& candidate : candidates) {
    TilePlan trial = plan;
    if (set_shape(trial, candidate.shape, room)) codes.push_back(code_of(candidate.shape));
  }
  const std::optional<int64_t> code = tuning.choose(bucket + ".tile", codes);
  if (!code) return usual;
  const auto winner = std::ranges::find(candidates, *code,
                                        [](const Candidate& each) { return code_of(each.shape); });
  const Estimate found = estimate(plan, *winner, units, room);
  // The winner was timed on sizes that it divides. On others it may multiply too much padding.
  return 4 * padded_size(found.plan) <= 5 * padded_size(usual.plan) ? found : usual;
}

// The built-in choices that have been made. A search takes longer than all else in a launch.
class Choices {
 public:
  template <class Search>
  Estimate recall(const TilePlan& plan, Candidates listed, const Room& room, const Search& search) {
    const auto& [family, dtype, m, n, k, batch, a_along_k, b_along_k, may_split, may_pair,
                 shared_bytes_per_line, loader_registers, fma, matrix] = plan.problem;
    const gpu::Capabilities& device = room.device;
    const Key key = words(family, dtype, m, n, k, batch, a_along_k, b_along_k, may_split, may_pair,
                          shared_bytes_per_line, loader_registers, listed.data(), plan.core,
                          plan.lean, plan.fragment.input, plan.fragment.m, plan.fragment.n,
                          plan.fragment.k, plan.factor_copies, room.registers, device.compute_units,
                          device.subgroup_size, device.max_shared_bytes, device.max_workgroup_size);
    const std::scoped_lock lock(mutex_);
    const Estimate* known = made_.find(key);
    return known != nullptr ? *known : made_.insert(key, search());
  }

  Holding holding() {
    const std::scoped_lock lock(mutex_);
    return {"choices of tiles", static_cast<int64_t>(made_.size()), kMost, false};
  }

 private:
  static constexpr int64_t kMost = 1024;

  using Key = std::array<int64_t, 25>;
  struct Hash {
    size_t operator()(const Key& key) const { return XXH3_64bits(key.data(), sizeof(key)); }
  };

  template <class T>
  static int64_t word(const T* address) {
    return reinterpret_cast<intptr_t>(address);
  }
  static int64_t word(auto value) { return static_cast<int64_t>(value); }
  static Key words(auto... values) { return std::array{word(values)...}; }

  std::mutex mutex_;
  LruCache<Key, Estimate, Hash> made_{kMost};
};

// Never destroyed, as operators may still run while the process exits.
Choices& choices() {
  static auto* const kChoices = new Choices();
  return *kChoices;
}

Estimate choose_shape(const TilePlan& plan, Candidates listed, const Room& room) {
  const int64_t units = std::max<int64_t>(room.device.compute_units, 1);
  if (overridable("tile.m", 0) != 0) {
    const TileShape forced{overridable("tile.m", 0),      overridable("tile.n", 0),
                           overridable("tile.k", 0),      overridable("tile.part_m", 0),
                           overridable("tile.part_n", 0), overridable("tile.stages", 1)};
    if (std::min({forced.m, forced.n, forced.k, forced.part_m, forced.part_n}) <= 0) return {};
    return estimate(plan, {forced, 1, 2}, units, room);
  }
  const auto fitting = [&] { return those_that_fit(plan, listed, room); };
  Tuning& tuning = Tuning::of(room.device);
  if (tuning.in_use()) return tuned_for_device(plan, fitting(), units, room, tuning);
  return choices().recall(plan, listed, room,
                          [&] { return built_in(plan, fitting(), units, room); });
}

Estimate choose_core(const TileProblem& problem, const Room& room) {
  const gpu::Capabilities& device = room.device;
  if (device.software && overridable("tile.as_gpu", 0) == 0) {
    return choose_shape({.problem = problem, .core = TileCore::Direct}, direct_tiles(), room);
  }
  const bool few_registers = room.registers <= kFewRegisters;
  const auto on_matrix_cores = [&](const gpu::MatrixShape& fragment, Candidates candidates) {
    // The drivers that have workgroup matrices load a fragment of any layout in one instruction.
    const bool lean = few_registers || !(device.workgroup_matrices || device.software);
    return choose_shape({.problem = problem,
                         .core = TileCore::Matrix,
                         .fragment = fragment,
                         .factor_copies = device.factor_copies,
                         .lean = lean,
                         .few_registers = few_registers,
                         .width = 16 / size_of(problem.dtype)},
                        candidates, room);
  };
  if (const gpu::MatrixShape* fragment = fragment_for(problem.dtype, device)) {
    return on_matrix_cores(
        *fragment, problem.matrix_candidates.empty() ? matrix_tiles() : problem.matrix_candidates);
  }
  const Estimate plain =
      choose_shape({.problem = problem, .lean = few_registers, .few_registers = few_registers},
                   problem.fma_candidates.empty() ? fma_tiles() : problem.fma_candidates, room);
  // Where registers are few, splitting the factors takes more instructions than pairs save.
  if (problem.dtype != DType::F32 || !problem.may_pair || few_registers) return plain;
  // Software drivers have no bf16 matrices, so tests run the same kernel in fp16's narrow range.
  const gpu::MatrixShape* fragment =
      fragment_for(device.software ? DType::F16 : DType::BF16, device);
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
  if (lean) variant.define("LEAN", 1).define("FEW_REGISTERS", few_registers);
  if (lean && core == TileCore::Fma) variant.define("SLICES_AT_ONCE", slices_at_once);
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
  return plan_tiles(problem, capabilities, register_budget(capabilities));
}

TilePlan plan_tiles(const TileProblem& problem, const gpu::Capabilities& capabilities,
                    int64_t registers) {
  TilePlan plan = choose_core(problem, {capabilities, registers}).plan;
  if (plan.threads == 0) throw BadValue("the tuned tile does not fit this device");
  if (problem.may_split && plan.core != TileCore::Direct) {
    set_splits(plan, overridable("tile.splits", plan.splits));
  }
  return plan;
}

Holding tile_choices_holding() { return choices().holding(); }

}  // namespace keel::ops
