#include "gpu/device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <thread>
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

bool Device::wait(uint64_t ticket, double seconds) const {
  Context& vk = *context_;
  if (vk.stalled) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    return false;
  }
  if (vk.lost) vk.verify(VK_ERROR_DEVICE_LOST, "vkWaitSemaphores");
  const auto finished = [&] {
    uint64_t count = 0;
    vk.verify(vk.vkGetSemaphoreCounterValue(vk.device, vk.timeline, &count),
              "vkGetSemaphoreCounterValue");
    return count >= ticket;
  };
  if (!finished()) {
    if (seconds <= 0) return false;
    const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                   .semaphoreCount = 1,
                                   .pSemaphores = &vk.timeline,
                                   .pValues = &ticket};
    if (!vk.faults->strikes(Fault::WakeEarly)) {
      vk.verify(vk.vkWaitSemaphores(vk.device, &info, static_cast<uint64_t>(seconds * 1e9)),
                "vkWaitSemaphores");
    }
    // Only the counter is proof. In MoltenVK, a signal meant for an earlier wait that timed out can
    // end this one with VK_SUCCESS.
    if (!finished()) return false;
  }
  vk.maybe_lose(Fault::LoseInWait, "vkWaitSemaphores");
  return true;
}

void Device::wait_until_idle() const noexcept { context_->vkDeviceWaitIdle(context_->device); }

void Device::distrust(Features features) const { hide(features, context_->adapter->capabilities); }

void Device::lose() const {
  context_->lost = true;
  context_->stalled = false;
}

}  // namespace keel::gpu
