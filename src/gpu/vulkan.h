// Vulkan's entry points, loaded at run time so that a machine without a loader can import Keel.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string>
#include <vector>

// Matrix cores need headers and a glslang from 2025 or later.
#if defined(VK_KHR_shader_bfloat16) && !defined(KEEL_NO_MATRIX_CORES)
#define KEEL_MATRIX_CORES
#endif

#define KEEL_INSTANCE_FUNCTIONS(X)            \
  X(vkDestroyInstance)                        \
  X(vkEnumeratePhysicalDevices)               \
  X(vkEnumerateDeviceExtensionProperties)     \
  X(vkGetPhysicalDeviceProperties)            \
  X(vkGetPhysicalDeviceProperties2)           \
  X(vkGetPhysicalDeviceFeatures2)             \
  X(vkGetPhysicalDeviceMemoryProperties2)     \
  X(vkGetPhysicalDeviceQueueFamilyProperties) \
  X(vkCreateDebugUtilsMessengerEXT)           \
  X(vkDestroyDebugUtilsMessengerEXT)          \
  X(vkCreateDevice)                           \
  X(vkGetDeviceProcAddr)

#define KEEL_DEVICE_FUNCTIONS(X)          \
  X(vkDestroyDevice)                      \
  X(vkDeviceWaitIdle)                     \
  X(vkGetDeviceQueue)                     \
  X(vkQueueSubmit)                        \
  X(vkQueueBindSparse)                    \
  X(vkCreateFence)                        \
  X(vkWaitForFences)                      \
  X(vkDestroyFence)                       \
  X(vkCreateBuffer)                       \
  X(vkDestroyBuffer)                      \
  X(vkGetBufferMemoryRequirements)        \
  X(vkGetBufferDeviceAddress)             \
  X(vkAllocateMemory)                     \
  X(vkFreeMemory)                         \
  X(vkBindBufferMemory)                   \
  X(vkMapMemory)                          \
  X(vkCreateShaderModule)                 \
  X(vkDestroyShaderModule)                \
  X(vkCreatePipelineLayout)               \
  X(vkDestroyPipelineLayout)              \
  X(vkCreatePipelineCache)                \
  X(vkGetPipelineCacheData)               \
  X(vkDestroyPipelineCache)               \
  X(vkCreateComputePipelines)             \
  X(vkDestroyPipeline)                    \
  X(vkGetPipelineExecutableStatisticsKHR) \
  X(vkCreateSemaphore)                    \
  X(vkDestroySemaphore)                   \
  X(vkGetSemaphoreCounterValue)           \
  X(vkWaitSemaphores)                     \
  X(vkCreateQueryPool)                    \
  X(vkDestroyQueryPool)                   \
  X(vkResetQueryPool)                     \
  X(vkGetQueryPoolResults)                \
  X(vkCreateCommandPool)                  \
  X(vkResetCommandPool)                   \
  X(vkDestroyCommandPool)                 \
  X(vkAllocateCommandBuffers)             \
  X(vkBeginCommandBuffer)                 \
  X(vkEndCommandBuffer)                   \
  X(vkCmdBindPipeline)                    \
  X(vkCmdPushConstants)                   \
  X(vkCmdDispatch)                        \
  X(vkCmdPipelineBarrier)                 \
  X(vkCmdCopyBuffer)                      \
  X(vkCmdFillBuffer)                      \
  X(vkCmdUpdateBuffer)                    \
  X(vkCmdWriteTimestamp)

#define KEEL_DECLARE_FUNCTION(name) PFN_##name name = nullptr;

namespace keel::gpu {

// Throws DeviceLost, OutOfMemory or Error, naming `call` and any `reason`, unless it succeeded.
void check(VkResult result, const char* call, const std::string& reason = "");

// Vulkan's two-call idiom: `query(&count, items)`.
template <class T, class Query>
std::vector<T> enumerate(Query query, const T& blank = T{}) {
  uint32_t count = 0;
  query(&count, static_cast<T*>(nullptr));
  std::vector<T> items(count, blank);
  if (count > 0) query(&count, items.data());
  items.resize(count, blank);
  return items;
}

}  // namespace keel::gpu
