// The Vulkan device that buffers, pipelines and batches share. The last of them destroys it.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "gpu/adapter.h"
#include "gpu/clock.h"
#include "gpu/faults.h"

namespace keel::gpu {

struct Queue {
  VkQueue handle = VK_NULL_HANDLE;
  VkSemaphore timeline = VK_NULL_HANDLE;  // counts finished submissions
  uint64_t submitted = 0;
};

struct Context {
  Context(uint32_t index, const Settings& settings, std::shared_ptr<Faults> schedule);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Like check(), but a loss is remembered, and an error carries the driver's own explanation.
  void verify(VkResult result, const char* call);
  // Throws DeviceLost if the device is lost already, or if `fault` is scheduled for this call.
  void maybe_lose(Fault fault, const char* call);

  HeapUsage heap_usage() const;

  // Returns the ticket. With `after`, copies wait for all that has been submitted there.
  uint64_t submit(Queue& queue, std::span<const VkCommandBuffer> commands, const Queue* after);
  // See Device::wait().
  bool wait(const Queue& queue, uint64_t ticket, double seconds);

  std::shared_ptr<Faults> faults;
  bool validating;
  Instance instance;
  std::unique_ptr<Adapter> adapter;
  VkDevice device = VK_NULL_HANDLE;
  Queue compute;
  Queue inbound;  // these two are null where the QueuePlan has none, and may share a handle
  Queue outbound;
  VkQueue binding_queue = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;
  Clock clock;
  std::atomic<bool> lost = false;
  bool stalled = false;   // injected: waits time out
  bool skipping = false;  // injected: submissions do nothing
  KEEL_DEVICE_FUNCTIONS(KEEL_DECLARE_FUNCTION)

 private:
  void find_queues();
  void create_shared_objects();
  void destroy() noexcept;
};

}  // namespace keel::gpu
