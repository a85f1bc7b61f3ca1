#include "gpu/context.h"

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

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue_info{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = adapter->queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &adapter->features(),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue_info,
      .enabledExtensionCount = static_cast<uint32_t>(adapter->extensions.size()),
      .ppEnabledExtensionNames = adapter->extensions.data()};
  check(instance.vkCreateDevice(adapter->handle, &info, nullptr, &device), "vkCreateDevice");
#define KEEL_LOAD_FUNCTION(name) \
  name = reinterpret_cast<PFN_##name>(instance.vkGetDeviceProcAddr(device, #name));
  KEEL_DEVICE_FUNCTIONS(KEEL_LOAD_FUNCTION)
#undef KEEL_LOAD_FUNCTION
  vkGetDeviceQueue(device, adapter->queue_family, 0, &queue);
  instance.take_errors();  // the loader's complaints about drivers that are not in use
  try {
    create_shared_objects();
  } catch (const Error&) {
    destroy();
    throw;
  }
}

Context::~Context() { destroy(); }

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
  verify(vkCreateSemaphore(device, &info, nullptr, &timeline), "vkCreateSemaphore");
}

void Context::destroy() noexcept {
  vkDestroySemaphore(device, timeline, nullptr);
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

void Context::maybe_lose(Fault fault, const char* call) {
  if (lost || faults->strikes(fault)) verify(VK_ERROR_DEVICE_LOST, call);
}

}  // namespace keel::gpu
