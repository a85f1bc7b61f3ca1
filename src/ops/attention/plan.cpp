#include "ops/attention/plan.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "ops/tile/budget.h"
#include "ops/tuning/tuning.h"
#include "support/arithmetic.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

constexpr std::array<int64_t, 8> kHeadSizes{16, 32, 48, 64, 96, 128, 192, 256};

// What `keel tune` stored for this kernel, or else `built_in`.
int64_t stored(const AttentionPlan& plan, const gpu::Capabilities& capabilities, const char* name,
               const std::array<int64_t, 3>& options, int64_t built_in) {
  Tuning& tuning = Tuning::of(capabilities);
  if (!tuning.in_use()) return built_in;
  const std::string parameter =
      fmt::format("attention.{}.head{}.pass{}.{}", plan.dtype == DType::F32 ? "f32" : "half",
                  plan.head, static_cast<int>(plan.pass), name);
  return tuning.choose(parameter, options).value_or(built_in);
}

struct PlainTile {
  int64_t threads;
  int64_t rows;
  int64_t columns;
  int64_t lanes;
  int64_t panel;
};

// For when the first choice takes too many registers. Each gives a thread less than the last.
constexpr auto kSmallerPlainTiles = std::to_array<PlainTile>({
    {128, 64, 32, 8, 32},
    {256, 64, 64, 8, 32},
    {256, 64, 32, 8, 32},
    {256, 32, 64, 16, 64},
    {256, 32, 32, 8, 32},
    {128, 64, 32, 4, 16},
    {128, 64, 16, 4, 16},
    {256, 64, 16, 4, 16},
});

void set_tile(AttentionPlan& plan, const PlainTile& tile) {
  plan.threads = tile.threads;
  plan.rows = tile.rows;
  plan.columns = tile.columns;
  plan.lanes = tile.lanes;
  plan.panel = tile.panel;
}

// The fastest on an H200.
PlainTile first_plain_tile(const AttentionPlan& plan) {
  if (plan.head <= 48) return {128, 64, 32, 4, plan.head};
  if (plan.head <= 96) return {128, 64, 64, 8, 32};
  return {plan.head > 128 && plan.pass == AttentionPass::KeyGradient ? 256 : 128, 32, 64, 16, 64};
}

int64_t results_of(const AttentionPlan& plan) {
  return plan.pass == AttentionPass::KeyGradient ? 2 : 1;
}

int64_t correlations_of(const AttentionPlan& plan) {
  return plan.pass == AttentionPass::Forward ? 1 : 2;
}

// A thread's sums, scores, fetched panels and left operands in plain.glsl.
int64_t plain_registers(const AttentionPlan& plan) {
  constexpr int64_t kOverhead = 46;  // arguments, addresses and masks
  constexpr int64_t kForFunctions = 24;
  const auto fetched = [&](int64_t rows) {
    return ceil_div(rows * 4, plan.threads) * plan.panel / 4;
  };
  const int64_t in_a_row =
      (results_of(plan) * plan.slice) + (correlations_of(plan) * plan.columns) + (4 * plan.lanes);
  return (plan.rows * in_a_row / plan.threads) + fetched(plan.rows) + fetched(plan.columns) +
         kOverhead + (plan.has_functions ? kForFunctions : 0);
}

// Slices repeat the scores, so every tile is tried before the result is cut in more of them.
void shrink_plain(AttentionPlan& plan, int64_t registers, int64_t shared_bytes) {
  constexpr int64_t kMostPanels = 4;  // in a slice
  for (int64_t slices = 1; slices <= plan.head / kHeadSizes[0]; ++slices) {
    for (const PlainTile& tile : kSmallerPlainTiles) {
      if (plan.head % (slices * tile.panel) != 0) continue;
      if (plan.head / slices > kMostPanels * tile.panel) continue;
      plan.slice = plan.head / slices;
      set_tile(plan, tile);
      if (plain_registers(plan) <= registers && plan.shared_bytes() <= shared_bytes) return;
    }
  }
}

void size_plain(AttentionPlan& plan, const gpu::Capabilities& capabilities, bool software) {
  if (software) {
    // Compile time grows with a thread's share.
    set_tile(plan, {32, plan.head <= 64 ? 16 : 8, 16, 4, 16});
    plan.rolls_panels = true;
  } else {
    set_tile(plan, first_plain_tile(plan));
    const int64_t registers = register_budget(capabilities);
    if (plain_registers(plan) > registers) {
      shrink_plain(plan, registers, capabilities.max_shared_bytes);
    }
    if (!plan.few_registers) plan.unroll = plan.lanes == 4 ? 4 : 2;
  }
  plan.unroll = stored(plan, capabilities, "unroll", {1, 2, 4}, plan.unroll);
}

void size_fragments(AttentionPlan& plan, const gpu::Capabilities& capabilities, bool software) {
  const int64_t bands = software ? 2 : 4;
  const bool by_key = plan.pass == AttentionPass::KeyGradient;
  plan.threads = bands * capabilities.subgroup_size;
  plan.rows = bands * (software ? plan.fragment.m : 16);
  plan.columns = software ? 16 : (by_key && plan.head <= 64 ? 64 : 32);
  plan.columns = stored(plan, capabilities, "columns", {16, 32, 64}, plan.columns);
  if (plan.head > 128) {
    // Registers are short. Slices repeat the scores, but also give a few heads more workgroups.
    plan.slice = by_key ? 64 : plan.head / 2;
    plan.prefetch = plan.pass == AttentionPass::Forward;
  }
  while (plan.shared_bytes() > capabilities.max_shared_bytes) plan.columns /= 2;
}

// The next smaller slice that divides the head and is made of whole fragments.
void narrow_slice(AttentionPlan& plan) {
  plan.slice -= plan.fragment.n;
  while (plan.head % plan.slice != 0) plan.slice -= plan.fragment.n;
}

void size_bands(AttentionPlan& plan, const gpu::Capabilities& capabilities, bool software) {
  constexpr int64_t kRows = 64;
  constexpr int64_t kFewestColumns = 16;
  constexpr int64_t kMostPrefetchedChunks = 2;  // of each streamed tile, for a thread
  const int64_t lanes_in_row = capabilities.subgroup_size / plan.fragment.m;
  plan.rows = software ? 2 * plan.fragment.m : kRows;
  const bool crowded =
      plan.few_registers && (plan.pass != AttentionPass::Forward || plan.has_functions);
  plan.columns = software || crowded ? kFewestColumns : 2 * kFewestColumns;
  if (!plan.few_registers) {
    plan.columns = stored(plan, capabilities, "columns", {16, 32, 64}, plan.columns);
  }
  // The rest of the registers go to factors, scores, masks and addresses.
  int64_t most_sums = register_budget(capabilities) / (plan.few_registers ? 4 : 3);
  if (crowded && plan.has_functions && plan.pass != AttentionPass::Forward) most_sums /= 2;
  while (plan.slice > plan.fragment.n && results_of(plan) * plan.slice > most_sums * lanes_in_row) {
    narrow_slice(plan);
  }
  // Fewer columns only add barriers. Fewer bands share less, and slices repeat the scores.
  while (plan.shared_bytes() > capabilities.max_shared_bytes) {
    if (plan.columns > kFewestColumns) {
      plan.columns /= 2;
    } else if (plan.rows > kRows / 2 || (plan.slice <= 64 && plan.rows > plan.fragment.m)) {
      plan.rows /= 2;
    } else {
      narrow_slice(plan);
    }
  }
  plan.threads = plan.rows * lanes_in_row;
  plan.prefetch =
      !plan.few_registers && plan.columns * plan.head / 8 <= kMostPrefetchedChunks * plan.threads;
  const int64_t steps_in_head = plan.head / plan.fragment.k;
  if (!plan.few_registers && !software)
    plan.unroll = std::gcd(steps_in_head, steps_in_head % 4 == 0 ? 4 : 6);
}

void apply_overrides(AttentionPlan& plan) {
  plan.threads = overridable("attention.threads", plan.threads);
  plan.rows = overridable("attention.rows", plan.rows);
  plan.columns = overridable("attention.columns", plan.columns);
  plan.slice = overridable("attention.slice", plan.slice);
  plan.lanes = overridable("attention.lanes", plan.lanes);
  plan.panel = overridable("attention.panel", plan.panel);
  plan.unroll = overridable("attention.unroll", plan.unroll);
}

}  // namespace

codegen::Variant AttentionPlan::variant() const {
  const bool forward = pass == AttentionPass::Forward;
  codegen::Variant variant(forward ? "ops/attention/forward.comp" : "ops/attention/backward.comp",
                           threads);
  variant.dtype("IN", dtype)
      .define("FORWARD", forward)
      .define("BY_KEY", pass == AttentionPass::KeyGradient)
      .define("MATRIX_CORES", product != AttentionProduct::Plain)
      .define("MATRIX_OPERATIONS", product == AttentionProduct::Fragments)
      .define("FEW_REGISTERS", few_registers)
      .define("HEAD", head)
      .define("ROWS", rows)
      .define("COLUMNS", columns)
      .define("SLICE", slice)
      .define("UNROLL", unroll);
  if (product == AttentionProduct::Plain) {
    return variant.define("LANES", lanes)
        .define("PANEL", panel)
        .define("ROLLS_PANELS", rolls_panels);
  }
  return variant.dtype("FRAGMENT_TYPE", dtype)
      .define("FRAGMENT_M", fragment.m)
      .define("FRAGMENT_N", fragment.n)
      .define("FRAGMENT_K", fragment.k)
      .define("PREFETCH", prefetch);
}

// The twin of the layouts in plain.glsl, bands.glsl and fragments.glsl.
int64_t AttentionPlan::shared_bytes() const {
  constexpr int64_t kChunk = 16;  // each row is padded by one
  if (product == AttentionProduct::Plain) {
    return (rows * ((4 * std::max(panel, columns)) + kChunk)) + (columns * ((4 * panel) + kChunk));
  }
  const int64_t summaries = pass == AttentionPass::KeyGradient ? 2 * columns * kChunk : 0;
  const int64_t row = (2 * head) + kChunk;
  if (product == AttentionProduct::Fragments) {
    return summaries + std::max(2 * columns * row, rows * fragment.n * 6);
  }
  const int64_t straight = correlations_of(*this) * (rows + columns) * row;
  const int64_t turned = results_of(*this) * slice * ((2 * columns) + kChunk);
  const int64_t strips = rows * ((2 * columns) + (2 * std::max<int64_t>(columns, 32)) + kChunk);
  return summaries + straight + turned + strips;
}

int64_t padded_head_size(int64_t size) {
  const auto* found = std::ranges::lower_bound(kHeadSizes, size);
  if (found == kHeadSizes.end()) throw Unsupported("attention with a head size of {}", size);
  return *found;
}

AttentionProduct attention_product(DType dtype, int64_t head,
                                   const gpu::Capabilities& capabilities) {
  // A software driver takes seconds to compile emulated matrices, and gains nothing by them.
  if (capabilities.software && overridable("attention.emulated_matrices", 0) == 0) {
    return AttentionProduct::Plain;
  }
  // Scores become the left operand of the next product, so n must equal k.
  const gpu::MatrixShape* shape = capabilities.matrix_shape(dtype);
  const auto fits = [](uint32_t side) { return side == 8 || side == 16; };
  if (shape == nullptr || !capabilities.subgroups || shape->n != shape->k || !fits(shape->m) ||
      !fits(shape->n)) {
    return AttentionProduct::Plain;
  }
  const bool operations =
      dtype == DType::BF16 ? capabilities.workgroup_matrices_bf16 : capabilities.workgroup_matrices;
  // Lavapipe has those that fragments.glsl uses, which lets tests run it.
  if (operations || (capabilities.software && overridable("attention.matrix_operations", 0) != 0)) {
    return AttentionProduct::Fragments;
  }
  // A lane takes whole vectors from one row of a fragment.
  const uint32_t lanes = capabilities.subgroup_size;
  const bool has_teams = lanes >= shape->m && 4 * lanes <= shape->m * shape->n;
  // Large heads fill shared memory, and with few registers would need too many slices.
  const bool has_room = head <= 128 || (register_budget(capabilities) > kFewRegisters &&
                                        capabilities.max_shared_bytes >= 48 * kKiB);
  return has_teams && has_room ? AttentionProduct::Bands : AttentionProduct::Plain;
}

AttentionPlan plan_attention(AttentionPass pass, DType dtype, int64_t head,
                             const gpu::Capabilities& capabilities, bool has_functions) {
  AttentionPlan plan;
  plan.has_functions = has_functions;
  plan.pass = pass;
  plan.product = attention_product(dtype, head, capabilities);
  plan.dtype = dtype;
  plan.head = head;
  plan.slice = head;
  plan.few_registers = register_budget(capabilities) <= kFewRegisters;
  // No slice is narrow enough to leave the functions room beside the fragments of two results.
  if (has_functions && plan.few_registers && pass == AttentionPass::KeyGradient) {
    plan.product = AttentionProduct::Plain;
  }
  const bool software = capabilities.software && overridable("attention.as_gpu", 0) == 0;
  if (plan.product == AttentionProduct::Plain) {
    size_plain(plan, capabilities, software);
  } else {
    plan.fragment = *capabilities.matrix_shape(dtype);
    if (plan.product == AttentionProduct::Bands) {
      size_bands(plan, capabilities, software);
    } else {
      size_fragments(plan, capabilities, software);
    }
  }
  apply_overrides(plan);
  return plan;
}

}  // namespace keel::ops
