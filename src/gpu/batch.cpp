#include "gpu/batch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "gpu/context.h"
#include "support/errors.h"
#include "support/os/system.h"

namespace keel::gpu {
namespace {

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

void record_barrier(const Context& vk, VkCommandBuffer commands, bool host) {
  const VkMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
      .srcAccessMask = kWrites,
      .dstAccessMask = kReads | kWrites | (host ? VkAccessFlags{VK_ACCESS_HOST_READ_BIT} : 0)};
  const VkPipelineStageFlags later = host ? kStages | VK_PIPELINE_STAGE_HOST_BIT : kStages;
  vk.vkCmdPipelineBarrier(commands, kStages, later, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void begin_commands(Context& vk, VkCommandBuffer commands) {
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  vk.verify(vk.vkBeginCommandBuffer(commands, &info), "vkBeginCommandBuffer");
}

}  // namespace

struct Batch::Handles {
  explicit Handles(const Context& context) : vk(context) {}
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    vk.vkDestroyQueryPool(vk.device, queries, nullptr);
    vk.vkDestroyCommandPool(vk.device, pool, nullptr);
  }

  VkCommandBuffer prologue() const { return commands[0]; }
  VkCommandBuffer body() const { return commands[1]; }
  void copy(VkCommandBuffer into, Location target, Location source, int64_t bytes) const {
    // For one odd byte, MoltenVK on a Radeon copies everything with a single thread, and ANV by
    // bytes. So the whole words go apart from the ends.
    const int64_t head = std::min(bytes, -target.offset & 3);
    const int64_t words = (bytes - head) & ~int64_t{3};
    std::array<VkBufferCopy, 3> regions{};
    uint32_t count = 0;
    int64_t done = 0;
    for (const int64_t piece : {head, words, bytes - head - words}) {
      if (piece == 0) continue;
      regions.at(count++) = {static_cast<VkDeviceSize>(source.offset + done),
                             static_cast<VkDeviceSize>(target.offset + done),
                             static_cast<VkDeviceSize>(piece)};
      done += piece;
    }
    vk.vkCmdCopyBuffer(into, static_cast<VkBuffer>(source.buffer->buffer_),
                       static_cast<VkBuffer>(target.buffer->buffer_), count, regions.data());
  }
  void write(VkCommandBuffer into, Location target, std::span<const std::byte> bytes) const {
    vk.vkCmdUpdateBuffer(into, static_cast<VkBuffer>(target.buffer->buffer_), target.offset,
                         bytes.size(), bytes.data());
  }

  const Context& vk;
  VkCommandPool pool = VK_NULL_HANDLE;
  VkQueryPool queries = VK_NULL_HANDLE;
  std::array<VkCommandBuffer, 2> commands{};
};

Batch::Batch(std::shared_ptr<Context> context)
    : context_(std::move(context)), handles_(std::make_unique<Handles>(*context_)) {
  Context& vk = *context_;
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                     .queueFamilyIndex = vk.adapter->queues.compute.family};
  vk.verify(vk.vkCreateCommandPool(vk.device, &pool, nullptr, &handles_->pool),
            "vkCreateCommandPool");
  const VkCommandBufferAllocateInfo buffers{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = handles_->pool,
                                            .commandBufferCount = 2};
  vk.verify(vk.vkAllocateCommandBuffers(vk.device, &buffers, handles_->commands.data()),
            "vkAllocateCommandBuffers");
  if (vk.adapter->timestamp_bits == 0) return;
  if (vk.adapter->capabilities.defers_timestamps) {
    scratch_ = std::make_unique<Buffer>(context_, 4 * kMaxTimestamps, MemoryKind::Staging);
  }
  const VkQueryPoolCreateInfo queries{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                      .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                      .queryCount = kMaxTimestamps};
  vk.verify(vk.vkCreateQueryPool(vk.device, &queries, nullptr, &handles_->queries),
            "vkCreateQueryPool");
}

Batch::~Batch() = default;

void Batch::begin(uint32_t timestamps) {
  Context& vk = *context_;
  vk.verify(vk.vkResetCommandPool(vk.device, handles_->pool, 0), "vkResetCommandPool");
  begin_commands(vk, handles_->body());
  if (handles_->queries != VK_NULL_HANDLE) {
    vk.vkResetQueryPool(vk.device, handles_->queries, 0, timestamps);
  }
  barriers_ = Barriers(vk.adapter->capabilities.orders_dispatches);
  bound_ = nullptr;
  just_dispatched_ = false;
  timestamps_ = 0;
  has_prologue_ = false;
}

void Batch::prepare_for(Barriers::Next next) {
  if (barriers_.needed_before(next)) record_barrier(*context_, handles_->body(), false);
  just_dispatched_ = next == Barriers::Next::Dispatch;
}

void Batch::dispatch(const Pipeline& pipeline, std::span<const std::byte> push, uint32_t groups) {
  const Context& vk = *context_;
  if (groups > vk.adapter->capabilities.max_groups) {
    throw Error("keel: a dispatch of {} groups exceeds the device's limit", groups);
  }
  prepare_for(Barriers::Next::Dispatch);
  if (bound_ != &pipeline) {
    vk.vkCmdBindPipeline(handles_->body(), VK_PIPELINE_BIND_POINT_COMPUTE,
                         static_cast<VkPipeline>(pipeline.pipeline_));
    bound_ = &pipeline;
  }
  vk.vkCmdPushConstants(handles_->body(), vk.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, push.size(),
                        push.data());
  vk.vkCmdDispatch(handles_->body(), groups, 1, 1);
}

void Batch::copy(Location target, Location source, int64_t bytes) {
  prepare_for(Barriers::Next::Transfer);
  handles_->copy(handles_->body(), target, source, bytes);
}

void Batch::write(Location target, std::span<const std::byte> bytes) {
  prepare_for(Barriers::Next::Transfer);
  handles_->write(handles_->body(), target, bytes);
}

void Batch::fill(Location target, int64_t bytes, uint32_t word) {
  prepare_for(Barriers::Next::Transfer);
  context_->vkCmdFillBuffer(handles_->body(), static_cast<VkBuffer>(target.buffer->buffer_),
                            target.offset, bytes, word);
}

void Batch::barrier() {
  barriers_.request();
  just_dispatched_ = false;
}

void Batch::host_barrier() {
  barrier();
  barriers_.needed_before(Barriers::Next::Other);
  record_barrier(*context_, handles_->body(), true);
}

void Batch::timestamp() {
  const bool times_a_dispatch = just_dispatched_;
  prepare_for(Barriers::Next::Other);
  if (handles_->queries != VK_NULL_HANDLE) {
    context_->vkCmdWriteTimestamp(handles_->body(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                  handles_->queries, timestamps_);
  }
  // Anything but a dispatch ends the run of them, and so has the timestamp taken here.
  if (scratch_ && times_a_dispatch) {
    write({scratch_.get(), int64_t{4} * timestamps_}, std::as_bytes(std::span(&timestamps_, 1)));
  }
  ++timestamps_;
}

void Batch::copy_first(Location target, Location source, int64_t bytes) {
  Context& vk = *context_;
  begin_commands(vk, handles_->prologue());
  if (can_write(target, bytes)) {
    handles_->write(handles_->prologue(), target,
                    std::span(source.buffer->data() + source.offset, bytes));
  } else {
    handles_->copy(handles_->prologue(), target, source, bytes);
  }
  record_barrier(vk, handles_->prologue(), false);
  vk.verify(vk.vkEndCommandBuffer(handles_->prologue()), "vkEndCommandBuffer");
  has_prologue_ = true;
}

uint64_t Batch::submit(bool after_inbound) {
  Context& vk = *context_;
  prepare_for(Barriers::Next::Other);
  vk.verify(vk.vkEndCommandBuffer(handles_->body()), "vkEndCommandBuffer");
  return vk.submit(vk.compute, std::span(handles_->commands).last(has_prologue_ ? 2 : 1),
                   after_inbound ? &vk.inbound : nullptr);
}

std::vector<double> Batch::read_timestamps() const {
  Context& vk = *context_;
  // Without a device clock, events at least get the time at which the host saw them.
  std::vector<double> seconds(timestamps_, now_seconds());
  if (handles_->queries == VK_NULL_HANDLE || timestamps_ == 0) return seconds;
  std::array<uint64_t, kMaxTimestamps> ticks;
  const VkResult result = vk.vkGetQueryPoolResults(
      vk.device, handles_->queries, 0, timestamps_, timestamps_ * sizeof(uint64_t), ticks.data(),
      sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
  vk.verify(result, "vkGetQueryPoolResults");
  for (uint32_t i = 0; i < timestamps_; ++i)
    seconds[i] = vk.clock.seconds_at(ticks.at(i), seconds[i]);
  return seconds;
}

}  // namespace keel::gpu
