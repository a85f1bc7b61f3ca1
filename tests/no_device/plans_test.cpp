// The tiles that products and attention get on GPUs that are only described.
#include <array>

#include "harness.h"
#include "ops/attention/plan.h"
#include "ops/tile/budget.h"
#include "ops/tile/demands.h"
#include "ops/tile/plan.h"

namespace keel::test {
namespace {

using gpu::Capabilities;
using ops::AttentionPass;
using ops::AttentionProduct;
using ops::TileCore;
using ops::TilePlan;
using ops::TileShape;

Capabilities made_up(const char* name, uint32_t lanes, uint32_t registers, int64_t shared_kib,
                     uint32_t units, uint32_t matrix_rows = 0) {
  Capabilities can{.name = name,
                   .max_shared_bytes = to_u32(shared_kib * kKiB),
                   .max_workgroup_size = 1024,
                   .compute_units = units,
                   .subgroups = true,
                   .subgroup_size = lanes,
                   .registers = registers};
  if (matrix_rows != 0) can.matrix_shapes = {{DType::F16, matrix_rows, 16, 16}};
  return can;
}

Capabilities h100() {
  Capabilities can = made_up("H100", 32, 255, 48, 132, 16);
  can.workgroup_matrices = true;
  return can;
}

Capabilities rdna3() {
  Capabilities can = made_up("RDNA3", 64, 256, 64, 96, 16);
  can.factor_copies = 4;
  return can;
}

Capabilities xe2() { return made_up("Xe2", 16, 128, 48, 32, 8); }
Capabilities m1() { return made_up("M1", 32, 128, 32, 8); }

std::vector<Capabilities> every_gpu() {
  return {h100(),
          rdna3(),
          xe2(),
          m1(),
          made_up("RDNA2", 64, 170, 64, 60),
          made_up("Iris Xe", 8, 128, 48, 8),
          made_up("small", 4, 96, 32, 2)};
}

TilePlan square(int64_t size, DType dtype, const Capabilities& can) {
  return ops::plan_tiles({.dtype = dtype, .m = size, .n = size, .k = size, .may_split = true}, can);
}

TEST(TilePlans, GiveALargeProductTheLargestTileThatFits) {
  EXPECT_EQ(square(4096, DType::F32, h100()).shape, (TileShape{128, 128, 8, 8, 8, 2}));
  EXPECT_EQ(square(4096, DType::F16, h100()).shape, (TileShape{128, 256, 32, 64, 64, 1}));
  EXPECT_EQ(square(4096, DType::F16, rdna3()).shape.part_n, 64);
  EXPECT_EQ(square(4096, DType::F16, xe2()).shape, (TileShape{128, 128, 32, 16, 32, 1}));
  EXPECT_EQ(square(4096, DType::F16, m1()).shape, (TileShape{128, 128, 8, 8, 8, 2}));
}

TEST(TilePlans, FitTheTileToThinProductsAndToWholeWaves) {
  const auto plan = [](int64_t m, int64_t n, int64_t k) {
    return ops::plan_tiles({.dtype = DType::F16, .m = m, .n = n, .k = k, .may_split = true},
                           h100());
  };
  EXPECT_EQ(plan(4096, 16, 960).shape.n, 16);
  EXPECT_EQ(plan(4096, 16, 960).splits, 1);
  EXPECT_EQ(plan(12608, 768, 3072).groups() % h100().compute_units, 0);
}

TEST(TilePlans, ReadAheadOnlyWhereThereIsRoom) {
  EXPECT_FALSE(square(4096, DType::F32, h100()).lean);
  EXPECT_FALSE(square(4096, DType::F16, h100()).lean);
  EXPECT_FALSE(square(4096, DType::F32, rdna3()).lean);
  EXPECT_TRUE(square(4096, DType::F16, rdna3()).lean);
  EXPECT_TRUE(square(4096, DType::F32, m1()).lean);
}

TEST(TilePlans, UseMatrixCoresOnlyForTheirType) {
  EXPECT_EQ(square(512, DType::F16, xe2()).core, TileCore::Matrix);
  EXPECT_EQ(square(512, DType::BF16, xe2()).core, TileCore::Fma);
  Capabilities distrusted = xe2();
  distrusted.subgroups = false;
  EXPECT_EQ(square(512, DType::F16, distrusted).core, TileCore::Fma);
}

TEST(TilePlans, StayWithinEveryLimitAndCoverK) {
  constexpr auto kSizes = std::to_array<int64_t>({9, 200, 5000});
  for (const Capabilities& can : every_gpu()) {
    for (const DType dtype : {DType::F32, DType::F16}) {
      for (size_t i = 0; i < 54; ++i) {
        const TilePlan plan = ops::plan_tiles({.dtype = dtype,
                                               .m = kSizes.at(i % 3),
                                               .n = kSizes.at(i / 3 % 3),
                                               .k = kSizes.at(i / 9 % 3),
                                               .may_split = true,
                                               .loader_registers = i < 27 ? 0 : 16},
                                              can);
        SCOPED_TRACE(can.name + ": " + plan.variant("tile.comp", true, true).label());
        EXPECT_LE(plan.threads, can.max_workgroup_size);
        EXPECT_LE(ops::shared_bytes(plan), can.max_shared_bytes);
        if (!can.workgroup_matrices) EXPECT_LE(ops::registers_needed(plan), can.registers);
        EXPECT_EQ(plan.k_per_split % plan.shape.k, 0);
        EXPECT_EQ(ceil_div(plan.problem.k, plan.k_per_split), plan.splits);
      }
    }
  }
}

TEST(TilePlans, SplitKOnlyToFillTheDevice) {
  const ops::TileProblem deep{.m = 128, .n = 128, .k = 100'000, .may_split = true};
  EXPECT_GE(ops::plan_tiles(deep, h100()).groups(), h100().compute_units);
  EXPECT_LT(ops::plan_tiles(deep, m1()).splits, ops::plan_tiles(deep, h100()).splits);
  EXPECT_EQ(square(4096, DType::F32, m1()).splits, 1);
  EXPECT_EQ(ops::plan_tiles({.m = 128, .n = 128, .k = 100'000}, h100()).splits, 1);
}

TEST(RegisterBudget, StepsDownUntilTheDriverStopsSpilling) {
  const auto where_spills = [](const Capabilities& can, std::string_view part) {
    return ops::step_down(can, [&](const codegen::Variant& variant) {
      return variant.label().find(part) != std::string::npos;
    });
  };
  EXPECT_EQ(where_spills(rdna3(), "nothing"), 256);
  EXPECT_EQ(where_spills(rdna3(), "PART_M=64"), ops::kFewRegisters);

  Capabilities found = m1();
  found.registers = where_spills(m1(), "PART_N=8");
  EXPECT_EQ(square(4096, DType::F32, found).shape.part_m, 8);
  EXPECT_EQ(square(4096, DType::F32, found).shape.part_n, 4);

  found.registers = where_spills(m1(), "probe");
  EXPECT_EQ(square(4096, DType::F32, found).shape.part_m, 4);
}

constexpr std::array kPasses{AttentionPass::Forward, AttentionPass::QueryGradient,
                             AttentionPass::KeyGradient};

TEST(AttentionPlans, ChooseTheInnerProductByCapability) {
  EXPECT_EQ(ops::attention_product(DType::F16, 64, h100()), AttentionProduct::Fragments);
  EXPECT_EQ(ops::attention_product(DType::F32, 64, h100()), AttentionProduct::Plain);
  EXPECT_EQ(ops::attention_product(DType::F16, 256, rdna3()), AttentionProduct::Bands);
  EXPECT_EQ(ops::attention_product(DType::F16, 64, xe2()), AttentionProduct::Bands);
  EXPECT_EQ(ops::attention_product(DType::F16, 256, xe2()), AttentionProduct::Plain);
  EXPECT_EQ(ops::attention_product(DType::F16, 64, m1()), AttentionProduct::Plain);
}

void expect_sound(const ops::AttentionPlan& plan, const Capabilities& can) {
  SCOPED_TRACE(can.name + ": " + plan.variant().label());
  EXPECT_LE(plan.threads, 256);
  EXPECT_LE(plan.shared_bytes(), can.max_shared_bytes);
  EXPECT_EQ(ops::kLargestAttentionTile % plan.rows, 0);
  EXPECT_EQ(ops::kLargestAttentionTile % plan.columns, 0);
  EXPECT_EQ(plan.head % plan.slice, 0);
  if (plan.product == AttentionProduct::Plain) {
    EXPECT_EQ(plan.slice % plan.panel, 0);
    EXPECT_LE(plan.slice, 4 * plan.panel);
    EXPECT_EQ(plan.rows * plan.lanes % plan.threads, 0);
  } else {
    EXPECT_EQ(plan.slice % plan.fragment.n, 0);
    EXPECT_EQ(plan.head / plan.fragment.k % plan.unroll, 0);
  }
}

TEST(AttentionPlans, StayWithinEveryLimit) {
  for (const Capabilities& can : every_gpu()) {
    for (const int64_t head : {16, 32, 48, 64, 96, 128, 192, 256}) {
      for (const AttentionPass pass : kPasses) {
        expect_sound(ops::plan_attention(pass, DType::F32, head, can), can);
        expect_sound(ops::plan_attention(pass, DType::F16, head, can), can);
      }
    }
  }
}

TEST(AttentionPlans, GiveAThreadLessWhereRegistersAreFew) {
  const auto scores_per_thread = [](int64_t head, const Capabilities& can) {
    const auto plan = ops::plan_attention(AttentionPass::KeyGradient, DType::F32, head, can);
    return plan.rows * plan.columns / plan.threads;
  };
  EXPECT_EQ(scores_per_thread(64, h100()), 32);
  EXPECT_EQ(scores_per_thread(96, h100()), 32);
  EXPECT_EQ(scores_per_thread(64, m1()), 8);
}

}  // namespace
}  // namespace keel::test
