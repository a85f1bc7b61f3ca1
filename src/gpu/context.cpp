#include "gpu/context.h"

#include <chrono>
#include <thread>
#include <utility>

#include "gpu/selection.h"
#include "support/errors.h"

namespace keel::gpu {

Context::Context(uint32_t index, const Settings& settings, std::shared_ptr<Faults> schedule)
    : faults(std::move(schedule)), validating(settings.validate), instance(settings.validate) {
  lasting_instance();
  auto adapters = select_adapters(instance, settings);
  if (index >= adapters.size()) {
    throw Error("keel: invalid device ordinal: keel:{} was asked for, but there are {} device(s)",
                index, adapters.size());
  }
  adapter = std::move(adapters[index]);
  clock = Clock(adapter->timestamp_bits, adapter->properties.limits.timestampPeriod * 1e-9);
  maybe_lose(Fault::LoseInCreate, "vkCreateDevice");

  const std::vector<VkDeviceQueueCreateInfo> queues = adapter->queues.requests();
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &adapter->features(),
      .queueCreateInfoCount = static_cast<uint32_t>(queues.size()),
      .pQueueCreateInfos = queues.data(),
      .enabledExtensionCount = static_cast<uint32_t>(adapter->extensions.size()),
      .ppEnabledExtensionNames = adapter->extensions.data()};
  check(instance.vkCreateDevice(adapter->handle, &info, nullptr, &device), "vkCreateDevice");
#define KEEL_LOAD_FUNCTION(name) \
  name = reinterpret_cast<PFN_##name>(instance.vkGetDeviceProcAddr(device, #name));
  KEEL_DEVICE_FUNCTIONS(KEEL_LOAD_FUNCTION)
#undef KEEL_LOAD_FUNCTION
  find_queues();
  instance.take_errors();  // the loader's complaints about drivers that are not in use
  try {
    create_shared_objects();
  } catch (const Error&) {
    destroy();
    throw;
  }
}

Context::~Context() { destroy(); }

void Context::find_queues() {
  const auto find = [&](const std::optional<QueuePlan::Place>& place, VkQueue& handle) {
    if (place) vkGetDeviceQueue(device, place->family, place->index, &handle);
  };
  const QueuePlan& plan = adapter->queues;
  find(plan.compute, compute.handle);
  find(plan.inbound, inbound.handle);
  find(plan.outbound, outbound.handle);
  find(plan.binding, binding_queue);
}

void Context::create_shared_objects() {
  const VkPushConstantRange push{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 adapter->capabilities.max_push_bytes};
  const VkPipelineLayoutCreateInfo layout_info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .pushConstantRangeCount = 1,
      .pPushConstantRanges = &push};
  verify(vkCreatePipelineLayout(device, &layout_info, nullptr, &layout), "vkCreatePipelineLayout");
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  for (Queue* queue : {&compute, &inbound, &outbound}) {
    if (queue->handle == VK_NULL_HANDLE) continue;
    verify(vkCreateSemaphore(device, &info, nullptr, &queue->timeline), "vkCreateSemaphore");
  }
}

void Context::destroy() noexcept {
  for (const Queue* queue : {&compute, &inbound, &outbound}) {
    vkDestroySemaphore(device, queue->timeline, nullptr);
  }
  vkDestroyPipelineLayout(device, layout, nullptr);
  vkDestroyDevice(device, nullptr);
}

void Context::verify(VkResult result, const char* call) {
  if (result == VK_ERROR_DEVICE_LOST) lost = true;
  if (result < VK_SUCCESS) check(result, call, instance.take_errors());
  if (!validating) return;
  const std::string complaint = instance.take_errors();
  if (!complaint.empty()) throw Error("keel: Vulkan validation failed: {}", complaint);
}

HeapUsage Context::heap_usage() const {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  const bool told = adapter->has_extension(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                           told ? &budget : nullptr};
  instance.vkGetPhysicalDeviceMemoryProperties2(adapter->handle, &memory);
  HeapUsage usage;
  for (uint32_t heap = 0; heap < memory.memoryProperties.memoryHeapCount; ++heap) {
    // Without the driver's word, a tenth is left to the desktop.
    const VkDeviceSize guess = memory.memoryProperties.memoryHeaps[heap].size / 10 * 9;
    usage.budget.at(heap) = static_cast<int64_t>(told ? budget.heapBudget[heap] : guess);
    usage.used.at(heap) = static_cast<int64_t>(budget.heapUsage[heap]);
  }
  return usage;
}

uint64_t Context::submit(Queue& queue, std::span<const VkCommandBuffer> commands,
                         const Queue* after) {
  maybe_lose(Fault::LoseInSubmit, "vkQueueSubmit");
  stalled = faults->strikes(Fault::Stall) || stalled;
  skipping = faults->strikes(Fault::LoseSilently) || skipping;

  const uint64_t ticket = queue.submitted + 1;
  const uint32_t waits = after != nullptr ? 1 : 0;
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_TRANSFER_BIT;
  const VkTimelineSemaphoreSubmitInfo values{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .waitSemaphoreValueCount = waits,
      .pWaitSemaphoreValues = after != nullptr ? &after->submitted : nullptr,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &ticket};
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
      .pNext = &values,
      .waitSemaphoreCount = waits,
      .pWaitSemaphores = after != nullptr ? &after->timeline : nullptr,
      .pWaitDstStageMask = &stage,
      .commandBufferCount = skipping ? 0 : static_cast<uint32_t>(commands.size()),
      .pCommandBuffers = commands.data(),
      .signalSemaphoreCount = 1,
      .pSignalSemaphores = &queue.timeline};
  const VkResult result = vkQueueSubmit(queue.handle, 1, &info, VK_NULL_HANDLE);
  if (result == VK_SUCCESS) queue.submitted = ticket;
  verify(result, "vkQueueSubmit");
  return ticket;
}

bool Context::wait(const Queue& queue, uint64_t ticket, double seconds) {
  if (stalled) {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    return false;
  }
  if (lost) verify(VK_ERROR_DEVICE_LOST, "vkWaitSemaphores");
  const auto finished = [&] {
    uint64_t count = 0;
    verify(vkGetSemaphoreCounterValue(device, queue.timeline, &count),
           "vkGetSemaphoreCounterValue");
    return count >= ticket;
  };
  if (!finished()) {
    if (seconds <= 0) return false;
    const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                   .semaphoreCount = 1,
                                   .pSemaphores = &queue.timeline,
                                   .pValues = &ticket};
    if (!faults->strikes(Fault::WakeEarly)) {
      verify(vkWaitSemaphores(device, &info, static_cast<uint64_t>(seconds * 1e9)),
             "vkWaitSemaphores");
    }
    // Only the counter is proof. In MoltenVK, a signal meant for an earlier wait that timed out can
    // end this one with VK_SUCCESS.
    if (!finished()) return false;
  }
  maybe_lose(Fault::LoseInWait, "vkWaitSemaphores");
  return true;
}

void Context::maybe_lose(Fault fault, const char* call) {
  if (lost || faults->strikes(fault)) verify(VK_ERROR_DEVICE_LOST, call);
}

}  // namespace keel::gpu
