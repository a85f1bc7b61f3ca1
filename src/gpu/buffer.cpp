#include <utility>

#include "gpu/context.h"
#include "gpu/device.h"
#include "support/errors.h"

namespace keel::gpu {
namespace {

uint32_t choose_memory_type(const Context& vk, uint32_t allowed, MemoryKind kind) {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  constexpr VkMemoryPropertyFlags kCached = kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  vk.instance.vkGetPhysicalDeviceMemoryProperties2(vk.adapter->handle, &memory);
  // Vulkan lists types with fewer properties first, so the first match is the plainest.
  const bool on_device = kind == MemoryKind::Device;
  for (const VkMemoryPropertyFlags wanted :
       {on_device ? kLocal : kCached, on_device ? 0U : kMapped}) {
    for (uint32_t type = 0; type < memory.memoryProperties.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags flags = memory.memoryProperties.memoryTypes[type].propertyFlags;
      if ((allowed >> type & 1U) != 0 && (flags & wanted) == wanted) return type;
    }
  }
  throw Error("keel: the driver offers no suitable type of memory");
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
      .size = static_cast<VkDeviceSize>(size_),
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (addressed) {
    info.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  }
  VkBuffer buffer = VK_NULL_HANDLE;
  vk.verify(vk.vkCreateBuffer(vk.device, &info, nullptr, &buffer), "vkCreateBuffer");
  buffer_ = buffer;

  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(vk.device, buffer, &needs);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
      .pNext = addressed ? &flags : nullptr,
      .allocationSize = needs.size,
      .memoryTypeIndex = choose_memory_type(vk, needs.memoryTypeBits, kind)};
  VkDeviceMemory memory = VK_NULL_HANDLE;
  vk.verify(vk.vkAllocateMemory(vk.device, &allocation, nullptr, &memory), "vkAllocateMemory");
  memory_ = memory;
  vk.verify(vk.vkBindBufferMemory(vk.device, buffer, memory, 0), "vkBindBufferMemory");

  if (addressed) {
    const VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = buffer};
    address_ = vk.vkGetBufferDeviceAddress(vk.device, &query);
  }
  if (kind != MemoryKind::Device) {
    void* mapped = nullptr;
    vk.verify(vk.vkMapMemory(vk.device, memory, 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
    data_ = static_cast<std::byte*>(mapped);
  }
}

void Buffer::destroy() noexcept {
  context_->vkDestroyBuffer(context_->device, static_cast<VkBuffer>(buffer_), nullptr);
  context_->vkFreeMemory(context_->device, static_cast<VkDeviceMemory>(memory_), nullptr);
}

}  // namespace keel::gpu
