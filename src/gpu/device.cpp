#include "gpu/device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "gpu/context.h"
#include "gpu/selection.h"
#include "support/os/system.h"

namespace keel::gpu {

std::vector<Capabilities> list_devices(const Settings& settings) {
  std::vector<Capabilities> devices;
  for (const auto& adapter : select_adapters(lasting_instance(), settings)) {
    devices.push_back(adapter->capabilities);
  }
  return devices;
}

Device::Device(uint32_t index, const Settings& settings, std::shared_ptr<Faults> faults)
    : context_(std::make_shared<Context>(index, settings, std::move(faults))) {}

const Capabilities& Device::capabilities() const { return context_->adapter->capabilities; }

std::string Device::identity() const {
  const VkPhysicalDeviceProperties& properties = context_->adapter->properties;
  return fmt::format("{} {} {} {:02x}", capabilities().name, capabilities().driver,
                     properties.driverVersion, fmt::join(properties.pipelineCacheUUID, ""));
}

Budget Device::budget() const {
  const Capabilities& can = capabilities();
  HostMemory host;
  if (can.unified_memory) host = {physical_host_bytes(), available_host_bytes()};
  return context_->adapter->heaps.budget(context_->heap_usage(), host, can.budget_is_advice);
}

int64_t Device::largest_allocation() const { return context_->adapter->largest_allocation; }

bool Device::copies_beside_kernels() const { return context_->inbound.handle != VK_NULL_HANDLE; }

bool Device::wait(uint64_t ticket, double seconds) const {
  return context_->wait(context_->compute, ticket, seconds);
}

void Device::wait_until_idle() const noexcept { context_->vkDeviceWaitIdle(context_->device); }

void Device::distrust(Features features) const { hide(features, context_->adapter->capabilities); }

void Device::lose() const {
  context_->lost = true;
  context_->stalled = false;
}

}  // namespace keel::gpu
