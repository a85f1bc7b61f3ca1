// Which of a device's queues does what.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gpu/vulkan.h"

namespace keel::gpu {

struct QueuePlan {
  struct Place {
    uint32_t family = 0;
    uint32_t index = 0;
  };
  using Families = std::span<const VkQueueFamilyProperties>;

  // No value if no family computes.
  static std::optional<QueuePlan> for_kernels(Families families);
  // Each leaves its places empty if no queue is fit for them.
  void add_copying(Families families);
  void add_binding(Families families);

  std::vector<VkDeviceQueueCreateInfo> requests() const;

  Place compute;
  // Copies from and to the host that run beside kernels. The two have one family.
  std::optional<Place> inbound;
  std::optional<Place> outbound;
  std::optional<Place> binding;  // of several allocations into one buffer
};

}  // namespace keel::gpu
