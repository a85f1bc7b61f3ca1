#include "ops/attention/plan.h"

#include <algorithm>
#include <array>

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

void size_plain(AttentionPlan& plan, const gpu::Capabilities& capabilities, bool software) {
  const auto set = [&](int64_t threads, int64_t rows, int64_t columns, int64_t lanes,
                       int64_t panel) {
    plan.threads = threads;
    plan.rows = rows;
    plan.columns = columns;
    plan.lanes = lanes;
    plan.panel = panel;
  };
  plan.unroll = software ? 1 : 2;
  if (software) {
    set(32, plan.head <= 64 ? 16 : 8, 16, 4, 16);  // compile time grows with a thread's share
  } else if (plan.head <= 48) {
    set(128, 64, 32, 4, plan.head);
    plan.unroll = 4;
  } else if (plan.head <= 96) {
    set(128, 64, 64, 8, 32);
  } else {
    set(plan.head > 128 && plan.pass == AttentionPass::KeyGradient ? 256 : 128, 32, 64, 16, 64);
  }
  plan.unroll = stored(plan, capabilities, "unroll", {1, 2, 4}, plan.unroll);
}

// What the arrays of fragments.glsl take.
int64_t fragment_shared_bytes(const AttentionPlan& plan, int64_t bands) {
  const int64_t tiles = 2 * plan.columns * (plan.head + 8) * 2;
  const int64_t corners = bands * plan.fragment.m * plan.fragment.n * 6;
  const int64_t summaries = plan.pass == AttentionPass::KeyGradient ? 2 * plan.columns * 16 : 0;
  return summaries + (plan.matrix_operations ? std::max(tiles, corners) : tiles + corners);
}

void size_fragments(AttentionPlan& plan, const gpu::Capabilities& capabilities, bool software) {
  const int64_t bands = software ? 2 : 4;
  const bool by_key = plan.pass == AttentionPass::KeyGradient;
  plan.fragment = *capabilities.matrix_shape(plan.dtype);
  plan.matrix_operations = plan.dtype == DType::BF16 ? capabilities.workgroup_matrices_bf16
                                                     : capabilities.workgroup_matrices;
  plan.threads = bands * capabilities.subgroup_size;
  plan.rows = bands * (software ? plan.fragment.m : 16);
  plan.columns = software ? 16 : (by_key && plan.head <= 64 ? 64 : 32);
  plan.columns = stored(plan, capabilities, "columns", {16, 32, 64}, plan.columns);
  if (plan.head > 128) {
    // Registers are short. Slices repeat the scores, but also give a few heads more workgroups.
    plan.slice = by_key ? 64 : plan.head / 2;
    plan.prefetch = plan.pass == AttentionPass::Forward;
  }
  while (fragment_shared_bytes(plan, bands) > capabilities.max_shared_bytes) plan.columns /= 2;
}

void apply_tuning(AttentionPlan& plan) {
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
      .define("BY_KEY", pass == AttentionPass::KeyGradient)
      .define("MATRIX_CORES", product == AttentionProduct::Fragments)
      .define("HEAD", head)
      .define("ROWS", rows)
      .define("COLUMNS", columns)
      .define("SLICE", slice);
  if (product == AttentionProduct::Plain) {
    return variant.define("LANES", lanes).define("PANEL", panel).define("UNROLL", unroll);
  }
  return variant.dtype("FRAGMENT_TYPE", dtype)
      .define("FRAGMENT_M", fragment.m)
      .define("FRAGMENT_N", fragment.n)
      .define("FRAGMENT_K", fragment.k)
      .define("MATRIX_OPERATIONS", matrix_operations)
      .define("PREFETCH", prefetch);
}

int64_t padded_head_size(int64_t size) {
  const auto* found = std::ranges::lower_bound(kHeadSizes, size);
  if (found == kHeadSizes.end()) throw Unsupported("attention with a head size of {}", size);
  return *found;
}

AttentionProduct attention_product(DType dtype, const gpu::Capabilities& capabilities) {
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
  return AttentionProduct::Fragments;
}

AttentionPlan plan_attention(AttentionPass pass, DType dtype, int64_t head,
                             const gpu::Capabilities& capabilities) {
  AttentionPlan plan;
  plan.pass = pass;
  plan.product = attention_product(dtype, capabilities);
  plan.dtype = dtype;
  plan.head = head;
  plan.slice = head;
  const bool software = capabilities.software && overridable("attention.as_gpu", 0) == 0;
  if (plan.product == AttentionProduct::Plain) {
    size_plain(plan, capabilities, software);
  } else {
    size_fragments(plan, capabilities, software);
  }
  apply_tuning(plan);
  return plan;
}

}  // namespace keel::ops
