// The memory and the queue of a GPU that computes nothing, with just what Keel waits for: batches
// are signed, and the self-test passes. Memory is the host's, and costs nothing until it is
// touched.
#pragma once

#include <sys/mman.h>
#include <vulkan/vulkan_core.h>

#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#define HOOK(name, function) \
  {#name, reinterpret_cast<PFN_vkVoidFunction>(static_cast<PFN_##name>(function))}

namespace idle_gpu {

using Functions = std::map<std::string_view, PFN_vkVoidFunction>;

struct Memory {
  char* data;
  size_t bytes;
};

struct Commands {
  std::vector<std::function<void()>> steps;
  bool in_self_test = false;  // the bound pipeline is one of its kernels
  int32_t* verdicts = nullptr;
};

struct State {
  std::mutex mutex;
  std::map<VkBuffer, char*> buffers;
  std::map<VkPipeline, bool> is_self_test;
  std::map<VkCommandBuffer, Commands> commands;
  uint64_t ticks = 0;
};

// Never destroyed, since Keel closes its device while the process exits.
inline State& state = *new State;

inline void introduce(VkPipeline pipeline, const std::string& label) {
  const std::scoped_lock lock(state.mutex);
  state.is_self_test[pipeline] = label.find("self_test") != std::string::npos;
}

inline Memory& memory_of(VkDeviceMemory handle) { return *reinterpret_cast<Memory*>(handle); }

inline VkResult allocate(VkDevice /*device*/, const VkMemoryAllocateInfo* info,
                         const VkAllocationCallbacks* /*allocator*/, VkDeviceMemory* handle) {
  void* data = mmap(nullptr, info->allocationSize, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  *handle =
      reinterpret_cast<VkDeviceMemory>(new Memory{static_cast<char*>(data), info->allocationSize});
  return VK_SUCCESS;
}

inline void release(VkDevice /*device*/, VkDeviceMemory handle,
                    const VkAllocationCallbacks* /*allocator*/) {
  if (handle == VK_NULL_HANDLE) return;
  munmap(memory_of(handle).data, memory_of(handle).bytes);
  delete &memory_of(handle);
}

inline VkResult map(VkDevice /*device*/, VkDeviceMemory handle, VkDeviceSize offset,
                    VkDeviceSize /*bytes*/, VkMemoryMapFlags /*flags*/, void** data) {
  *data = memory_of(handle).data + offset;
  return VK_SUCCESS;
}

inline VkResult bind(VkDevice /*device*/, VkBuffer buffer, VkDeviceMemory handle,
                     VkDeviceSize offset) {
  const std::scoped_lock lock(state.mutex);
  state.buffers[buffer] = memory_of(handle).data + offset;
  return VK_SUCCESS;
}

inline VkDeviceAddress address_of(VkDevice /*device*/, const VkBufferDeviceAddressInfo* info) {
  const std::scoped_lock lock(state.mutex);
  return reinterpret_cast<VkDeviceAddress>(state.buffers.at(info->buffer));
}

inline VkResult begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo* /*info*/) {
  const std::scoped_lock lock(state.mutex);
  state.commands[commands] = {};
  return VK_SUCCESS;
}

inline void use(VkCommandBuffer commands, VkPipelineBindPoint /*point*/, VkPipeline pipeline) {
  const std::scoped_lock lock(state.mutex);
  state.commands[commands].in_self_test = state.is_self_test.at(pipeline);
}

// A self-test's first argument is where each satisfied thread leaves its index plus one.
inline void push(VkCommandBuffer commands, VkPipelineLayout /*layout*/,
                 VkShaderStageFlags /*stage*/, uint32_t /*offset*/, uint32_t /*bytes*/,
                 const void* values) {
  constexpr size_t kHeaderBytes = 8;
  constexpr size_t kMostThreads = 256;
  const std::scoped_lock lock(state.mutex);
  Commands& own = state.commands[commands];
  if (!own.in_self_test) return;
  std::memcpy(static_cast<void*>(&own.verdicts), static_cast<const char*>(values) + kHeaderBytes,
              sizeof(VkDeviceAddress));
  own.steps.emplace_back([at = own.verdicts] { std::iota(at, at + kMostThreads, 1); });
}

// Only the verdicts are copied, so every other download gives zeros.
inline void copy(VkCommandBuffer commands, VkBuffer source, VkBuffer target, uint32_t /*count*/,
                 const VkBufferCopy* region) {
  const std::scoped_lock lock(state.mutex);
  Commands& own = state.commands[commands];
  if (own.verdicts == nullptr) return;
  own.steps.emplace_back([to = state.buffers.at(target) + region->dstOffset,
                          from = state.buffers.at(source) + region->srcOffset,
                          bytes = region->size] { std::memcpy(to, from, bytes); });
}

inline void update(VkCommandBuffer commands, VkBuffer target, VkDeviceSize offset,
                   VkDeviceSize bytes, const void* data) {
  const std::scoped_lock lock(state.mutex);
  state.commands[commands].steps.emplace_back(
      [to = state.buffers.at(target) + offset,
       text = std::string(static_cast<const char*>(data), bytes)] { text.copy(to, text.size()); });
}

inline VkResult submit(VkQueue /*queue*/, uint32_t /*count*/, const VkSubmitInfo* info,
                       VkFence /*fence*/) {
  const std::scoped_lock lock(state.mutex);
  for (uint32_t i = 0; i < info->commandBufferCount; ++i) {
    for (const auto& step : state.commands[info->pCommandBuffers[i]].steps) step();
  }
  return VK_SUCCESS;
}

inline VkResult read_counter(VkDevice /*device*/, VkSemaphore /*timeline*/, uint64_t* value) {
  *value = UINT64_MAX;
  return VK_SUCCESS;
}

inline VkResult read_clock(VkDevice /*device*/, VkQueryPool /*pool*/, uint32_t /*first*/,
                           uint32_t count, size_t /*bytes*/, void* ticks, VkDeviceSize /*stride*/,
                           VkQueryResultFlags /*flags*/) {
  const std::scoped_lock lock(state.mutex);
  for (uint32_t i = 0; i < count; ++i) static_cast<uint64_t*>(ticks)[i] = state.ticks += 1000;
  return VK_SUCCESS;
}

inline constexpr auto kIgnore = [](auto...) {};
inline constexpr auto kSucceed = [](auto...) { return VK_SUCCESS; };

inline const Functions& kFunctions = *new Functions{
    HOOK(vkAllocateMemory, allocate),
    HOOK(vkFreeMemory, release),
    HOOK(vkMapMemory, map),
    HOOK(vkBindBufferMemory, bind),
    HOOK(vkGetBufferDeviceAddress, address_of),
    HOOK(vkBeginCommandBuffer, begin),
    HOOK(vkCmdBindPipeline, use),
    HOOK(vkCmdPushConstants, push),
    HOOK(vkCmdCopyBuffer, copy),
    HOOK(vkCmdUpdateBuffer, update),
    HOOK(vkQueueSubmit, submit),
    HOOK(vkGetSemaphoreCounterValue, read_counter),
    HOOK(vkGetQueryPoolResults, read_clock),
    HOOK(vkCmdDispatch, kIgnore),
    HOOK(vkCmdFillBuffer, kIgnore),
    HOOK(vkCmdPipelineBarrier, kIgnore),
    HOOK(vkCmdWriteTimestamp, kIgnore),
    HOOK(vkEndCommandBuffer, kSucceed),
    HOOK(vkWaitSemaphores, kSucceed),
    HOOK(vkDeviceWaitIdle, kSucceed),
};

}  // namespace idle_gpu
