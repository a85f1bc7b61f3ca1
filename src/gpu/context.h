// The Vulkan device that buffers, pipelines and batches share. The last of them destroys it.
#pragma once

#include <atomic>
#include <memory>

#include "gpu/adapter.h"
#include "gpu/clock.h"
#include "gpu/faults.h"

namespace keel::gpu {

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

  std::shared_ptr<Faults> faults;
  bool validating;
  Instance instance;
  std::unique_ptr<Adapter> adapter;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  VkPipelineLayout layout = VK_NULL_HANDLE;
  VkSemaphore timeline = VK_NULL_HANDLE;  // counts finished submissions
  uint64_t submitted = 0;
  Clock clock;
  std::atomic<bool> lost = false;
  bool stalled = false;   // injected: waits time out
  bool skipping = false;  // injected: submissions do nothing
  KEEL_DEVICE_FUNCTIONS(KEEL_DECLARE_FUNCTION)

 private:
  void create_shared_objects();
  void destroy() noexcept;
};

}  // namespace keel::gpu
