#include "gpu/side_copies.h"

#include <cstring>
#include <utility>

#include "gpu/context.h"
#include "support/errors.h"

namespace keel::gpu {

struct SideCopies::Handles {
  explicit Handles(const Context& context) : vk(context) {}
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() { vk.vkDestroyCommandPool(vk.device, pool, nullptr); }

  void barrier(VkPipelineStageFlags stage, VkAccessFlags access) const {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                  .dstAccessMask = access};
    vk.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, stage, 0, 1, &barrier, 0,
                            nullptr, 0, nullptr);
  }

  const Context& vk;
  VkCommandPool pool = VK_NULL_HANDLE;
  VkCommandBuffer commands = VK_NULL_HANDLE;
  std::vector<VkBufferCopy> regions;
};

SideCopies::SideCopies(std::shared_ptr<Context> context, Way way, const Buffer& target,
                       const Buffer& source)
    : context_(std::move(context)),
      way_(way),
      target_(target),
      source_(source),
      signature_(context_, sizeof(sequence_), MemoryKind::Staging),
      handles_(std::make_unique<Handles>(*context_)) {
  Context& vk = *context_;
  const QueuePlan& queues = vk.adapter->queues;
  const VkCommandPoolCreateInfo pool{
      .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
      .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
      .queueFamilyIndex = queues.inbound.value_or(queues.compute).family};
  vk.verify(vk.vkCreateCommandPool(vk.device, &pool, nullptr, &handles_->pool),
            "vkCreateCommandPool");
  const VkCommandBufferAllocateInfo buffer{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = handles_->pool,
                                           .commandBufferCount = 1};
  vk.verify(vk.vkAllocateCommandBuffers(vk.device, &buffer, &handles_->commands),
            "vkAllocateCommandBuffers");
  std::memcpy(signature_.data(), &sequence_, sizeof(sequence_));
}

SideCopies::~SideCopies() = default;

void SideCopies::add(int64_t offset, int64_t bytes) {
  const auto start = static_cast<VkDeviceSize>(offset);
  std::vector<VkBufferCopy>& regions = handles_->regions;
  if (regions.empty() || regions.back().srcOffset + regions.back().size != start) {
    regions.push_back({start, start, 0});
  }
  regions.back().size += bytes;
}

void SideCopies::record() {
  Context& vk = *context_;
  Handles& handles = *handles_;
  vk.verify(vk.vkResetCommandPool(vk.device, handles.pool, 0), "vkResetCommandPool");
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  vk.verify(vk.vkBeginCommandBuffer(handles.commands, &info), "vkBeginCommandBuffer");
  vk.vkCmdCopyBuffer(handles.commands, static_cast<VkBuffer>(source_.buffer_),
                     static_cast<VkBuffer>(target_.buffer_), handles.regions.size(),
                     handles.regions.data());
  handles.barrier(VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT);
  vk.vkCmdFillBuffer(handles.commands, static_cast<VkBuffer>(signature_.buffer_), 0,
                     sizeof(sequence_), ++sequence_);
  handles.barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  vk.verify(vk.vkEndCommandBuffer(handles.commands), "vkEndCommandBuffer");
  handles.regions.clear();
}

bool SideCopies::submit() {
  if (handles_->regions.empty()) return false;
  record();
  Context& vk = *context_;
  const std::span commands(&handles_->commands, 1);
  ticket_ = way_ == Way::In ? vk.submit(vk.inbound, commands, nullptr)
                            : vk.submit(vk.outbound, commands, &vk.compute);
  return true;
}

bool SideCopies::wait(double seconds) {
  Context& vk = *context_;
  if (ticket_ != 0 && vk.wait(way_ == Way::In ? vk.inbound : vk.outbound, ticket_, seconds)) {
    ticket_ = 0;
  }
  return ticket_ == 0;
}

void SideCopies::check_signature() const {
  if (std::memcmp(signature_.data(), &sequence_, sizeof(sequence_)) != 0) {
    throw DeviceLost("a copy was reported as finished, but did not run");
  }
}

}  // namespace keel::gpu
