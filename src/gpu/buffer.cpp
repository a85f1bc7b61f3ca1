#include <algorithm>
#include <array>
#include <utility>

#include "gpu/context.h"
#include "gpu/device.h"
#include "support/errors.h"

namespace keel::gpu {
namespace {

// A driver that runs kernels on the CPU may carry out a load that all lanes share though none is
// active, as after a loop's last turn. Its buffers end in slack, so that the address is mapped.
constexpr int64_t kCpuSlackBytes = int64_t{64} << 10;
// Of a buffer that is made of several allocations. Smaller ones are easier for a driver to place.
constexpr int64_t kPieceBytes = int64_t{1} << 30;
// Binding may wait for the work that is queued.
constexpr uint64_t kBindingNanoseconds = 600'000'000'000;

bool has_address(MemoryKind kind) {
  return kind == MemoryKind::Device || kind == MemoryKind::Shared;
}

int64_t bytes_to_create(const Adapter& adapter, int64_t bytes) {
  const Capabilities& can = adapter.capabilities;
  const int64_t slack = can.on_cpu ? kCpuSlackBytes : 0;
  const bool is_whole = bytes <= adapter.largest_allocation;
  return std::min(bytes + slack, is_whole ? adapter.largest_allocation : can.max_allocation_bytes);
}

MemoryType allocate(Context& vk, const VkMemoryRequirements& needs, MemoryKind kind,
                    VkDeviceMemory& memory) {
  const Heaps& heaps = vk.adapter->heaps;
  const MemoryKind home = kind == MemoryKind::Landing ? MemoryKind::Device : kind;
  const HeapUsage usage = heaps.spans_heaps() ? vk.heap_usage() : HeapUsage{};
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkResult result = VK_ERROR_FEATURE_NOT_PRESENT;
  for (const MemoryType& type :
       heaps.types_for(home, needs.memoryTypeBits, static_cast<int64_t>(needs.size), usage)) {
    const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                          .pNext = has_address(kind) ? &flags : nullptr,
                                          .allocationSize = needs.size,
                                          .memoryTypeIndex = type.index};
    result = vk.vkAllocateMemory(vk.device, &allocation, nullptr, &memory);
    if (result == VK_SUCCESS) return type;
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  vk.verify(result, "vkAllocateMemory");
  return {};
}

void bind_and_wait(Context& vk, const VkSparseBufferMemoryBindInfo& pieces) {
  const VkFenceCreateInfo unsignalled{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkFence fence = VK_NULL_HANDLE;
  vk.verify(vk.vkCreateFence(vk.device, &unsignalled, nullptr, &fence), "vkCreateFence");
  const VkBindSparseInfo info{
      .sType = VK_STRUCTURE_TYPE_BIND_SPARSE_INFO, .bufferBindCount = 1, .pBufferBinds = &pieces};
  VkResult result = vk.vkQueueBindSparse(vk.binding_queue, 1, &info, fence);
  if (result == VK_SUCCESS) {
    result = vk.vkWaitForFences(vk.device, 1, &fence, VK_TRUE, kBindingNanoseconds);
  }
  vk.vkDestroyFence(vk.device, fence, nullptr);
  vk.verify(result == VK_TIMEOUT ? VK_ERROR_DEVICE_LOST : result, "vkQueueBindSparse");
}

}  // namespace

Buffer::Buffer(std::shared_ptr<Context> context, int64_t bytes, MemoryKind kind)
    : context_(std::move(context)), size_(bytes) {
  try {
    create(kind);
  } catch (const Error&) {
    destroy();
    throw;
  }
}

Buffer::~Buffer() { destroy(); }

void Buffer::create(MemoryKind kind) {
  Context& vk = *context_;
  if (size_ > vk.adapter->capabilities.max_allocation_bytes ||
      vk.faults->strikes(Fault::RefuseMemory)) {
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "vkAllocateMemory");
  }
  const bool in_pieces = size_ > vk.adapter->largest_allocation && kind == MemoryKind::Device;
  VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .flags = in_pieces ? VkBufferCreateFlags{VK_BUFFER_CREATE_SPARSE_BINDING_BIT} : 0,
      .size = static_cast<VkDeviceSize>(
          kind == MemoryKind::Device ? bytes_to_create(*vk.adapter, size_) : size_),
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (has_address(kind)) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  }
  const QueuePlan& queues = vk.adapter->queues;
  const std::array families{queues.compute.family, queues.inbound.value_or(queues.compute).family};
  if (kind == MemoryKind::Landing && families[0] != families[1]) {
    info.sharingMode = VK_SHARING_MODE_CONCURRENT;
    info.queueFamilyIndexCount = families.size();
    info.pQueueFamilyIndices = families.data();
  }
  VkBuffer buffer = VK_NULL_HANDLE;
  vk.verify(vk.vkCreateBuffer(vk.device, &info, nullptr, &buffer), "vkCreateBuffer");
  buffer_ = buffer;
  in_pieces ? bind_pieces() : bind_whole(kind);
  if (has_address(kind)) {
    const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = buffer};
    address_ = vk.vkGetBufferDeviceAddress(vk.device, &query);
  }
}

void Buffer::bind_whole(MemoryKind kind) {
  Context& vk = *context_;
  auto* const buffer = static_cast<VkBuffer>(buffer_);
  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(vk.device, buffer, &needs);
  VkDeviceMemory memory = VK_NULL_HANDLE;
  const MemoryType type = allocate(vk, needs, kind, memory);
  allocations_.push_back(memory);
  vk.verify(vk.vkBindBufferMemory(vk.device, buffer, memory, 0), "vkBindBufferMemory");
  if (!type.mapped) return;
  void* mapped = nullptr;
  vk.verify(vk.vkMapMemory(vk.device, memory, 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
  data_ = static_cast<std::byte*>(mapped);
  cached_ = type.cached;
}

void Buffer::bind_pieces() {
  Context& vk = *context_;
  auto* const buffer = static_cast<VkBuffer>(buffer_);
  VkMemoryRequirements whole{};
  vk.vkGetBufferMemoryRequirements(vk.device, buffer, &whole);
  const VkDeviceSize step =
      std::min(kPieceBytes, vk.adapter->largest_allocation) / whole.alignment * whole.alignment;
  std::vector<VkSparseMemoryBind> pieces;
  for (VkDeviceSize offset = 0; offset < whole.size; offset += step) {
    VkMemoryRequirements needs = whole;
    needs.size = std::min(step, whole.size - offset);
    VkDeviceMemory memory = VK_NULL_HANDLE;
    allocate(vk, needs, MemoryKind::Device, memory);
    allocations_.push_back(memory);
    pieces.push_back({.resourceOffset = offset, .size = needs.size, .memory = memory});
  }
  bind_and_wait(vk, {buffer, static_cast<uint32_t>(pieces.size()), pieces.data()});
}

void Buffer::destroy() noexcept {
  context_->vkDestroyBuffer(context_->device, static_cast<VkBuffer>(buffer_), nullptr);
  for (void* memory : allocations_) {
    context_->vkFreeMemory(context_->device, static_cast<VkDeviceMemory>(memory), nullptr);
  }
}

}  // namespace keel::gpu
