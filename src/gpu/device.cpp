#include "gpu/device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "gpu/context.h"
#include "gpu/quirks.h"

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

int64_t Device::available_bytes() const {
  const Adapter& adapter = *context_->adapter;
  const int64_t total = adapter.capabilities.memory_bytes;
  if (!adapter.has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) return total / 10 * 9;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                           &budget};
  context_->instance.vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  int64_t available = 0;
  for (uint32_t i = 0; i < memory.memoryProperties.memoryHeapCount; ++i) {
    if ((memory.memoryProperties.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) {
      available = std::max(available, static_cast<int64_t>(budget.heapBudget[i]) -
                                          static_cast<int64_t>(budget.heapUsage[i]));
    }
  }
  return available;
}

bool Device::wait(uint64_t ticket, double seconds) const {
  Context& vk = *context_;
  if (vk.stalled) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    return false;
  }
  if (vk.lost) vk.verify(VK_ERROR_DEVICE_LOST, "vkWaitSemaphores");
  uint64_t finished = 0;
  vk.verify(vk.vkGetSemaphoreCounterValue(vk.device, vk.timeline, &finished),
            "vkGetSemaphoreCounterValue");
  if (finished < ticket) {
    if (seconds <= 0) return false;
    const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                   .semaphoreCount = 1,
                                   .pSemaphores = &vk.timeline,
                                   .pValues = &ticket};
    const VkResult result =
        vk.vkWaitSemaphores(vk.device, &info, static_cast<uint64_t>(seconds * 1e9));
    vk.verify(result, "vkWaitSemaphores");
    if (result == VK_TIMEOUT) return false;
  }
  vk.maybe_lose(Fault::LoseInWait, "vkWaitSemaphores");
  return true;
}

void Device::wait_until_idle() const noexcept { context_->vkDeviceWaitIdle(context_->device); }

void Device::distrust(bool subgroups, bool matrices) const {
  Capabilities& can = context_->adapter->capabilities;
  if (subgroups) can.subgroups = false;
  if (subgroups || matrices) hide_matrix_cores(can);
}

void Device::lose() const {
  context_->lost = true;
  context_->stalled = false;
}

}  // namespace keel::gpu
