#include "ops/tile/budget.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "codegen/compiler.h"
#include "codegen/glslang.h"
#include "ops/tile/demands.h"
#include "ops/tile/plan.h"
#include "support/log.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::ops {
namespace {

constexpr int64_t kProbedSize = 4096;  // large enough to get the largest tile
constexpr size_t kProbeArgumentBytes = (3 * sizeof(uint64_t)) + sizeof(TileGrid);

TilePlan plan_probe(DType dtype, const gpu::Capabilities& capabilities, int64_t registers) {
  return plan_tiles({.dtype = dtype, .m = kProbedSize, .n = kProbedSize, .k = kProbedSize},
                    capabilities, registers);
}

// Elements that come one by one take the most registers.
codegen::Variant probe_of(const TilePlan& plan) {
  return plan.variant("ops/tile/probe.comp", false, false);
}

int64_t first_guess(const gpu::Capabilities& capabilities) {
  return overridable("tile.registers", capabilities.registers);
}

// On a device of its own, as the stream's belongs to its worker.
int64_t ask_driver(const gpu::Capabilities& capabilities) {
  const std::vector<gpu::Capabilities> devices = gpu::list_devices(settings());
  const auto listed = std::ranges::find(devices, capabilities.name, &gpu::Capabilities::name);
  const gpu::Device device(listed - devices.begin(), settings(), std::make_shared<gpu::Faults>());
  codegen::DiskCache no_cache("", 0);
  return step_down(capabilities, [&](const codegen::Variant& variant) {
    const codegen::Kernel kernel(variant.label(), variant.source(), variant.workgroup_size());
    const auto pipeline =
        codegen::compile(kernel, codegen::Passing::Push, kProbeArgumentBytes, device, no_cache);
    return pipeline->statistics().value_or(gpu::KernelStatistics{}).spilled_bytes > 0;
  });
}

int64_t recall_or_ask(const gpu::Capabilities& capabilities) {
  std::string key = fmt::format("registers {} {} {} {}\n", capabilities.name, capabilities.driver,
                                capabilities.subgroup_size, first_guess(capabilities));
  for (const DType dtype : {DType::F32, DType::F16}) {
    const TilePlan plan = plan_probe(dtype, capabilities, first_guess(capabilities));
    key += codegen::compiler_input(probe_of(plan).source());
  }
  // Keeping the folder within its bound is the stream's job.
  codegen::DiskCache disk(settings().cache_dir, INT64_MAX);
  if (const auto kept = disk.load(key); kept && kept->spirv.size() == 1) return kept->spirv[0];
  const int64_t registers = ask_driver(capabilities);
  disk.store(key, {.spirv = {to_u32(registers)}});
  log(LogLevel::Events, "tiles on {} may take {} registers", capabilities.name, registers);
  return registers;
}

}  // namespace

int64_t step_down(const gpu::Capabilities& capabilities,
                  const std::function<bool(const codegen::Variant&)>& spills) {
  int64_t registers = first_guess(capabilities);
  for (const DType dtype : {DType::F32, DType::F16}) {
    TilePlan plan = plan_probe(dtype, capabilities, registers);
    if (dtype != DType::F32 && plan.core != TileCore::Matrix) break;
    // A plan that needs more than it was given is the smallest that there is.
    while (registers_needed(plan) <= registers && spills(probe_of(plan))) {
      registers = registers > kFewRegisters ? kFewRegisters : registers_needed(plan) - 1;
      plan = plan_probe(dtype, capabilities, registers);
    }
  }
  return registers;
}

int64_t register_budget(const gpu::Capabilities& capabilities) {
  if (!capabilities.reports_spills) return first_guess(capabilities);
  // Never destroyed, as operators may still run while the process exits.
  static auto* const kBudgets = new std::map<std::string, int64_t>();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const auto known = kBudgets->find(capabilities.name);
  if (known != kBudgets->end()) return known->second;
  return kBudgets->emplace(capabilities.name, recall_or_ask(capabilities)).first->second;
}

}  // namespace keel::ops
