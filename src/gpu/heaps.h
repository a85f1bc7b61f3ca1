// Which of a device's kinds of memory holds what, and how much of it Keel may take.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "gpu/device.h"
#include "gpu/vulkan.h"

namespace keel::gpu {

struct MemoryType {
  uint32_t index = 0;
  uint32_t heap = 0;
  bool mapped = false;
  bool cached = false;
};

// What the driver says of each heap just now.
struct HeapUsage {
  std::array<int64_t, VK_MAX_MEMORY_HEAPS> budget{};
  std::array<int64_t, VK_MAX_MEMORY_HEAPS> used{};

  int64_t room(uint32_t heap) const { return std::max<int64_t>(budget[heap] - used[heap], 0); }
};

struct HostMemory {
  int64_t physical = 0;
  int64_t available = 0;
};

class Heaps {
 public:
  Heaps() = default;
  // A discrete card keeps tensors in its largest heap, unmapped: its window for the host is slow to
  // read, and often small. Unified memory keeps them in every heap, since an APU may call only a
  // small part of it the device's, and maps them where it can.
  Heaps(const VkPhysicalDeviceMemoryProperties& memory, bool unified);

  // Of the heaps that hold tensors.
  int64_t total_bytes() const;
  bool spans_heaps() const { return tensor_heaps_.size() > 1; }

  // The types to try, best first, among those in the mask `allowed`. Heaps with no room come last.
  std::vector<MemoryType> types_for(MemoryKind kind, uint32_t allowed, int64_t bytes,
                                    const HeapUsage& usage) const;

  // For `is_advice`, see Capabilities::budget_is_advice.
  Budget budget(const HeapUsage& usage, HostMemory host, bool is_advice) const;

 private:
  std::vector<MemoryType> having(VkMemoryPropertyFlags wanted) const;

  VkPhysicalDeviceMemoryProperties memory_{};
  bool unified_ = false;
  std::vector<MemoryType> tensor_types_;
  std::vector<MemoryType> staging_types_;
  std::vector<uint32_t> tensor_heaps_;
};

}  // namespace keel::gpu
