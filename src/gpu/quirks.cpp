#include "gpu/quirks.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <thread>

#include "support/arithmetic.h"

namespace keel::gpu {
namespace {

constexpr uint32_t kAmd = 0x1002;
constexpr uint32_t kIntel = 0x8086;
constexpr uint32_t kNvidia = 0x10de;

struct Quirk {
  bool (*applies)(const Adapter&);
  void (*apply)(Capabilities&);
};

bool is_moltenvk(const Adapter& adapter) { return adapter.driver_id == VK_DRIVER_ID_MOLTENVK; }

// No driver says how many cores an Apple GPU has, but its name does to within a quarter.
uint32_t apple_cores(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != name.npos; };
  if (has("Ultra")) return 64;
  if (has("Max")) return 32;
  return has("Pro") ? 16 : 8;
}

void rate_each_unit(Capabilities& can, double flops, double bytes) {
  can.flops_per_second = flops * can.compute_units;
  can.bytes_per_second = bytes * can.compute_units;
}

constexpr auto kQuirks = std::to_array<Quirk>({
    // Any GPU. Its rates scale with its size, and timestamps correct them later.
    {[](const Adapter& a) { return !a.capabilities.software; },
     [](Capabilities& can) {
       if (can.compute_units == 0) can.compute_units = can.unified_memory ? 8 : 32;
       can.fused_multiply_add = true;
       rate_each_unit(can, 0.4e12, 16e9);
     }},
    // The smallest integrated GPUs are eight times slower than that, and i915 resets one that does
    // not yield within 640 ms: the first submissions must be short before anything is measured.
    {[](const Adapter& a) { return !a.capabilities.software && a.capabilities.unified_memory; },
     [](Capabilities& can) { rate_each_unit(can, 0.1e12, 4e9); }},
    {[](const Adapter& a) { return a.capabilities.name.starts_with("Apple M"); },
     [](Capabilities& can) {
       can.compute_units = apple_cores(can.name);
       rate_each_unit(can, 0.25e12, 8e9);
     }},
    // A driver on the CPU. Its size is fixed, since the order of sums may depend on it.
    {[](const Adapter& a) { return a.capabilities.software; },
     [](Capabilities& can) {
       const double cores = std::max(1U, std::thread::hardware_concurrency());
       can.compute_units = 4;
       can.flops_per_second = 5e9 * cores;
       can.bytes_per_second = 1e9 * cores;
     }},
    // Old lavapipe silently stops a shader's loops after 65,535 iterations in all.
    {[](const Adapter& a) {
       return a.driver_id == VK_DRIVER_ID_MESA_LLVMPIPE &&
              a.properties.driverVersion < VK_MAKE_API_VERSION(0, 25, 0, 0);
     },
     [](Capabilities& can) { can.max_loop_iterations = 65535; }},
    // Lavapipe's cooperative matrices assume 8 lanes, and crash it at other widths.
    {[](const Adapter& a) {
       return a.driver_id == VK_DRIVER_ID_MESA_LLVMPIPE && a.capabilities.subgroup_size != 8;
     },
     hide_matrix_cores},
    // The tiles for NVIDIA's own driver were chosen by their times, which no statistic overrules.
    {[](const Adapter& a) { return a.driver_id == VK_DRIVER_ID_NVIDIA_PROPRIETARY; },
     [](Capabilities& can) { can.reports_spills = false; }},
    // RDNA3 keeps a whole factor in every 16 lanes. RDNA4, the first with float8, keeps one.
    {[](const Adapter& a) {
       return a.properties.vendorID == kAmd && !a.has_extension("VK_EXT_shader_float8");
     },
     [](Capabilities& can) { can.factor_copies = std::max(can.subgroup_size / 16, 1U); }},
    // Shaders become Metal's C++, where each NoContraction operation is an unoptimised call. They
    // run in serial encoders, and timestamps are sampled between those.
    {is_moltenvk,
     [](Capabilities& can) {
       can.fence_arithmetic = can.translates_to_cpp = true;
       can.orders_dispatches = can.defers_timestamps = true;
       can.budget_is_advice = can.unified_memory;
     }},
    // Apple's own GPUs are always 32 wide, though MoltenVK cannot pin that. They convert fp16's
    // denormals, though it cannot promise that. The self-test checks both.
    {[](const Adapter& a) { return is_moltenvk(a) && a.properties.vendorID == kApple; },
     [](Capabilities& can) {
       can.subgroups = can.subgroup_size == 32;
       can.float16 = can.float16_arithmetic;
     }},
    // Radeon and Intel Macs have given wrong subgroup reductions and shuffles. The ends of a copy
    // that are not whole words go through a kernel there, whose offsets have 32 bits.
    {[](const Adapter& a) { return is_moltenvk(a) && a.properties.vendorID != kApple; },
     [](Capabilities& can) {
       can.subgroups = false;
       can.max_allocation_bytes = std::min(can.max_allocation_bytes, 4 * kGiB);
     }},
    // AMD's own drivers claim matrix cores on GPUs that have none.
    {[](const Adapter& a) {
       return a.properties.vendorID == kAmd && a.driver_id != VK_DRIVER_ID_MESA_RADV;
     },
     hide_matrix_cores},
    // Intel's are slower than plain FMA before Xe2, whose shapes are the first to be 16 wide.
    {[](const Adapter& a) {
       const MatrixShape* shape = a.capabilities.matrix_shape(DType::F16);
       return a.properties.vendorID == kIntel && shape != nullptr && shape->n < 16;
     },
     hide_matrix_cores},
});

// Vulkan has no query for a thread's registers, but for AMD's. Where the guess is too high,
// ops/tile/budget.h finds that out.
void size_registers(Adapter& adapter) {
  // All that Apple's and Intel's GPUs give a thread, and the least that the kernels are made for.
  constexpr uint32_t kFewRegisters = 128;
  constexpr uint32_t kSubgroupsInFlight = 3;  // on one SIMD, to hide each other's waits
  Capabilities& can = adapter.capabilities;
  const uint32_t vendor = adapter.properties.vendorID;
  if (can.software || vendor == kNvidia) return;
  can.registers = std::clamp(adapter.registers_per_lane / kSubgroupsInFlight, kFewRegisters, 256U);

  // On Intel's, a subgroup has one set of registers however many lanes share it.
  if (vendor == kIntel && adapter.pins_subgroup_size) {
    can.subgroup_size = adapter.narrowest_subgroup;
    can.max_workgroup_size =
        std::min(can.max_workgroup_size, adapter.most_subgroups * can.subgroup_size);
  }
}

}  // namespace

KernelStatistics interpret(std::span<const VkPipelineExecutableStatisticKHR> statistics) {
  using Names = std::initializer_list<std::string_view>;
  const auto value_of = [&](Names names) -> int64_t {
    const auto found = std::ranges::find_if(statistics, [&](const auto& each) {
      return std::ranges::find(names, each.name) != names.end();
    });
    return found == statistics.end() ? 0 : found->value.i64;
  };
  // RADV, ANV, Honeykrisp, NVK and AMD's own driver. Some versions of ANV only count their spills.
  const int64_t scratch = value_of(
      {"Scratch size", "Scratch Memory Size", "Scratch", "SLM size", "scratchMemUsageInBytes"});
  return {.registers =
              value_of({"VGPRs", "Max live registers", "GPRs", "Number of GPRs", "numUsedVgprs"}),
          .spilled_bytes = scratch != 0 ? scratch : 4 * value_of({"Spills", "Spill Count"})};
}

void hide_matrix_cores(Capabilities& can) {
  can.matrix_shapes.clear();
  can.workgroup_matrices = false;
  can.workgroup_matrices_bf16 = false;
}

void apply_quirks(Adapter& adapter) {
  size_registers(adapter);
  for (const Quirk& quirk : kQuirks) {
    if (quirk.applies(adapter)) quirk.apply(adapter.capabilities);
  }
}

std::string needed_update(const Adapter& adapter) {
  // Earlier versions mistranslate atomics through an address. It counts its versions in decimal.
  constexpr uint32_t kOldestMoltenVk = 1'04'02;
  if (!is_moltenvk(adapter) || adapter.properties.driverVersion >= kOldestMoltenVk) return {};
  return "MoltenVK 1.4.2 or later (it has " + adapter.capabilities.driver + ")";
}

bool is_first_choice(VkDriverId driver) {
  return driver == VK_DRIVER_ID_MESA_RADV || driver == VK_DRIVER_ID_MOLTENVK;
}

}  // namespace keel::gpu
