#include <algorithm>
#include <utility>

#include "gpu/context.h"
#include "gpu/device.h"
#include "support/errors.h"

namespace keel::gpu {
namespace {

// A driver that runs kernels on the CPU may carry out a load that all lanes share though none is
// active, as after a loop's last turn. Its buffers end in slack, so that the address is mapped.
constexpr int64_t kCpuSlackBytes = int64_t{64} << 10;

VkDeviceSize bytes_to_create(const Capabilities& device, int64_t bytes, MemoryKind kind) {
  const int64_t slack = device.on_cpu && kind == MemoryKind::Device ? kCpuSlackBytes : 0;
  return static_cast<VkDeviceSize>(std::min(bytes + slack, device.max_allocation_bytes));
}

MemoryType allocate(Context& vk, const VkMemoryRequirements& needs, MemoryKind kind,
                    VkDeviceMemory& memory) {
  const Heaps& heaps = vk.adapter->heaps;
  const HeapUsage usage = heaps.spans_heaps() ? vk.heap_usage() : HeapUsage{};
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkResult result = VK_ERROR_FEATURE_NOT_PRESENT;
  for (const MemoryType& type :
       heaps.types_for(kind, needs.memoryTypeBits, static_cast<int64_t>(needs.size), usage)) {
    const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                          .pNext = kind == MemoryKind::Staging ? nullptr : &flags,
                                          .allocationSize = needs.size,
                                          .memoryTypeIndex = type.index};
    result = vk.vkAllocateMemory(vk.device, &allocation, nullptr, &memory);
    if (result == VK_SUCCESS) return type;
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  vk.verify(result, "vkAllocateMemory");
  return {};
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
  const bool addressed = kind != MemoryKind::Staging;
  VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes_to_create(vk.adapter->capabilities, size_, kind),
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (addressed) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  }
  VkBuffer buffer = VK_NULL_HANDLE;
  vk.verify(vk.vkCreateBuffer(vk.device, &info, nullptr, &buffer), "vkCreateBuffer");
  buffer_ = buffer;

  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(vk.device, buffer, &needs);
  VkDeviceMemory memory = VK_NULL_HANDLE;
  const MemoryType type = allocate(vk, needs, kind, memory);
  memory_ = memory;
  vk.verify(vk.vkBindBufferMemory(vk.device, buffer, memory, 0), "vkBindBufferMemory");

  if (addressed) {
    const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = buffer};
    address_ = vk.vkGetBufferDeviceAddress(vk.device, &query);
  }
  if (type.mapped) {
    void* mapped = nullptr;
    vk.verify(vk.vkMapMemory(vk.device, memory, 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
    data_ = static_cast<std::byte*>(mapped);
    cached_ = type.cached;
  }
}

void Buffer::destroy() noexcept {
  context_->vkDestroyBuffer(context_->device, static_cast<VkBuffer>(buffer_), nullptr);
  context_->vkFreeMemory(context_->device, static_cast<VkDeviceMemory>(memory_), nullptr);
}

}  // namespace keel::gpu
