#include "gpu/emulation.h"

#include <algorithm>
#include <utility>

#include "gpu/quirks.h"
#include "support/arithmetic.h"
#include "support/overrides.h"

namespace keel::gpu {
namespace {

constexpr uint32_t kMacLanes = 32;

// What Adapter reads from MoltenVK 1.4.2 on an M1 with 8 GiB, before any quirk.
Capabilities as_moltenvk_reports() {
  Capabilities can;
  can.name = "Apple M1";
  can.unified_memory = true;
  can.spirv_minor = 6;
  can.max_allocation_bytes = 4 * kGiB;
  can.max_allocations = can.max_groups = 1U << 30U;
  can.max_push_bytes = 256;
  can.max_shared_bytes = 32 * kKiB;
  can.max_workgroup_size = 1024;
  can.subgroup_size = kMacLanes;
  can.float16_arithmetic = true;
  can.preserves_special_values = true;
  can.rounds_to_nearest = true;
  return can;
}

// The Mac's own rows of the table of quirks apply, so the two cannot drift apart.
Capabilities after_quirks(Adapter& adapter) {
  const auto vendor = std::exchange(adapter.properties.vendorID, kApple);
  const auto driver = std::exchange(adapter.driver_id, VK_DRIVER_ID_MOLTENVK);
  const auto registers = std::exchange(adapter.registers_per_lane, 0);
  Capabilities real = std::exchange(adapter.capabilities, as_moltenvk_reports());
  apply_quirks(adapter);
  adapter.properties.vendorID = vendor;
  adapter.driver_id = driver;
  adapter.registers_per_lane = registers;
  return std::exchange(adapter.capabilities, std::move(real));
}

}  // namespace

void emulate_mac(Adapter& adapter) {
  Capabilities mac = after_quirks(adapter);
  const Capabilities& real = adapter.capabilities;
  const auto keep = [&](auto... fields) { ((mac.*fields = real.*fields), ...); };
  const auto bound = [&](auto... fields) {
    ((mac.*fields = std::min(mac.*fields, real.*fields)), ...);
  };
  using Can = Capabilities;
  keep(&Can::name, &Can::driver, &Can::on_cpu, &Can::memory_bytes, &Can::budget_is_advice,
       &Can::max_loop_iterations, &Can::flops_per_second, &Can::bytes_per_second);
  bound(&Can::spirv_minor, &Can::max_allocation_bytes, &Can::max_allocations, &Can::max_push_bytes,
        &Can::max_shared_bytes, &Can::max_workgroup_size, &Can::max_groups, &Can::subgroups,
        &Can::float16, &Can::float16_arithmetic, &Can::preserves_special_values,
        &Can::rounds_to_nearest, &Can::fused_multiply_add);
  // A driver on the CPU finishes each dispatch before it starts the next.
  mac.orders_dispatches = mac.orders_dispatches && (real.orders_dispatches || real.on_cpu);
  if (!adapter.pins_subgroup_size || adapter.narrowest_subgroup > kMacLanes ||
      adapter.widest_subgroup < kMacLanes) {
    mac.subgroup_size = real.subgroup_size;
  }
  adapter.capabilities = std::move(mac);
}

void emulate_subgroups(Adapter& adapter) {
  Capabilities& can = adapter.capabilities;
  const auto given = [](const char* name) { return to_u32(overridable(name, 0)); };
  if (!can.on_cpu || given("device.lanes") == 0) return;
  adapter.pins_subgroup_size = can.software = false;
  can.subgroups = can.emulates_subgroups = true;
  can.subgroup_size = given("device.lanes");
  can.registers = given("device.registers");
  can.max_shared_bytes = given("device.shared_bytes");
  can.factor_copies = given("device.factor_copies");
  hide_matrix_cores(can);
  if (const uint32_t rows = given("device.matrix_rows"); rows != 0) {
    can.matrix_shapes = {{DType::F16, rows, 16, 16}, {DType::BF16, rows, 16, 16}};
  }
}

}  // namespace keel::gpu
