#include "gpu/heaps.h"

#include <bitset>

#include "support/arithmetic.h"

namespace keel::gpu {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

// The driver needs a share of its budget for pipelines and commands, which does not grow for ever.
constexpr int64_t kDriversShare = 20;
constexpr int64_t kMostForDriver = kGiB;
// By default one part in this many of the host's free memory stays for the data and the snapshots.
constexpr int64_t kHostsShare = 4;
// However high the limit, this much stays free, so that Keel stops the job and the system does not.
constexpr int64_t kHostReserve = 256 * kMiB;

void append(std::vector<MemoryType>& types, const std::vector<MemoryType>& more) {
  types.insert(types.end(), more.begin(), more.end());
}

}  // namespace

Heaps::Heaps(const VkPhysicalDeviceMemoryProperties& memory, bool unified)
    : memory_(memory), unified_(unified) {
  staging_types_ = having(kMapped | kCached);
  append(staging_types_, having(kMapped));
  if (unified) {
    for (const auto wanted : {kLocal | kMapped, kLocal, kMapped}) {
      append(tensor_types_, having(wanted));
    }
  } else {
    tensor_types_ = having(kLocal);
    const auto size = [&](const MemoryType& type) { return memory_.memoryHeaps[type.heap].size; };
    const uint32_t largest = std::ranges::max(tensor_types_, {}, size).heap;
    std::erase_if(tensor_types_, [&](const MemoryType& type) { return type.heap != largest; });
    for (MemoryType& type : tensor_types_) type.mapped = type.cached = false;
  }
  for (const MemoryType& type : tensor_types_) {
    if (std::ranges::count(tensor_heaps_, type.heap) == 0) tensor_heaps_.push_back(type.heap);
  }
}

// Vulkan lists types with fewer properties first. Those are the GPU's quickest: to be cached by the
// host, memory may have to be snooped at every access.
std::vector<MemoryType> Heaps::having(VkMemoryPropertyFlags wanted) const {
  std::vector<MemoryType> types;
  for (uint32_t index = 0; index < memory_.memoryTypeCount; ++index) {
    const auto [flags, heap] = memory_.memoryTypes[index];
    const bool ordinary = (flags & ~(kLocal | kMapped | kCached)) == 0;
    if (!ordinary || (flags & wanted) != wanted) continue;
    const bool mapped = (flags & kMapped) == kMapped;
    types.push_back({index, heap, mapped, mapped && (flags & kCached) != 0});
  }
  return types;
}

int64_t Heaps::total_bytes() const {
  VkDeviceSize total = 0;
  for (const uint32_t heap : tensor_heaps_) total += memory_.memoryHeaps[heap].size;
  return static_cast<int64_t>(total);
}

std::vector<MemoryType> Heaps::types_for(MemoryKind kind, uint32_t allowed, int64_t bytes,
                                         const HeapUsage& usage) const {
  std::vector<MemoryType> types;
  std::bitset<VK_MAX_MEMORY_HEAPS> taken;
  for (const MemoryType& type : kind == MemoryKind::Device ? tensor_types_ : staging_types_) {
    if ((allowed >> type.index & 1U) == 0 || taken[type.heap]) continue;
    taken[type.heap] = true;
    types.push_back(type);
  }
  std::ranges::stable_partition(
      types, [&](const MemoryType& type) { return usage.room(type.heap) >= bytes; });
  return types;
}

Budget Heaps::budget(const HeapUsage& usage, HostMemory host, bool is_advice) const {
  int64_t room = 0;
  int64_t used = 0;
  for (const uint32_t heap : tensor_heaps_) {
    room += usage.room(heap);
    used += usage.used[heap];
  }
  const int64_t advised = room - std::min(room / kDriversShare, kMostForDriver);
  if (!unified_) return {advised, room};
  const int64_t spare = std::max<int64_t>(host.available - kHostReserve, 0);
  if (is_advice) {
    return {advised, std::max(room, std::min(total_bytes() - used, spare))};
  }
  // Drivers know nothing of cgroups, and some nothing of other programs. But what the heaps hold
  // beyond all the host's memory is an APU's carve-out, which the host does not pay for.
  const int64_t carved = std::max<int64_t>(total_bytes() - host.physical - used, 0);
  const int64_t share = std::min(host.available - (host.available / kHostsShare), spare);
  return {std::min(advised, carved + share), std::min(room, carved + spare)};
}

}  // namespace keel::gpu
