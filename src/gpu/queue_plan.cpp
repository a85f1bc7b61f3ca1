#include "gpu/queue_plan.h"

#include <algorithm>
#include <array>
#include <map>

namespace keel::gpu {
namespace {

// The first family that has all of `wanted` and none of `unwanted`.
std::optional<uint32_t> find_family(QueuePlan::Families families, VkQueueFlags wanted,
                                    VkQueueFlags unwanted = 0, uint32_t timestamp_bits = 0) {
  for (uint32_t index = 0; index < families.size(); ++index) {
    const VkQueueFamilyProperties& family = families[index];
    if ((family.queueFlags & (wanted | unwanted)) == wanted &&
        family.timestampValidBits >= timestamp_bits) {
      return index;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<QueuePlan> QueuePlan::for_kernels(Families families) {
  // A queue that cannot draw has less to do for each submission.
  auto family = find_family(families, VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT, 1);
  if (!family) family = find_family(families, VK_QUEUE_COMPUTE_BIT);
  if (!family) return std::nullopt;
  return QueuePlan{.compute = {*family, 0}};
}

// A family that only copies is a DMA engine. Failing that, the compute family may have more queues.
void QueuePlan::add_copying(Families families) {
  const VkQueueFlags all_else =
      ~VkQueueFlags{VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT};
  const auto engine = find_family(families, VK_QUEUE_TRANSFER_BIT, all_else);
  const Place first = engine ? Place{*engine, 0} : Place{compute.family, 1};
  const uint32_t count = families[first.family].queueCount;
  if (first.index >= count) return;
  inbound = first;
  outbound = {first.family, std::min(first.index + 1, count - 1)};
}

void QueuePlan::add_binding(Families families) {
  if ((families[compute.family].queueFlags & VK_QUEUE_SPARSE_BINDING_BIT) != 0) {
    binding = compute;
  } else if (const auto family = find_family(families, VK_QUEUE_SPARSE_BINDING_BIT)) {
    binding = {*family, 0};
  }
}

std::vector<VkDeviceQueueCreateInfo> QueuePlan::requests() const {
  static constexpr std::array kPriorities{1.0F, 1.0F, 1.0F};
  std::map<uint32_t, uint32_t> counts;
  for (const std::optional<Place>& place : {std::optional(compute), inbound, outbound, binding}) {
    if (place) counts[place->family] = std::max(counts[place->family], place->index + 1);
  }
  std::vector<VkDeviceQueueCreateInfo> all;
  all.reserve(counts.size());
  for (const auto& [family, count] : counts) {
    all.push_back({.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                   .queueFamilyIndex = family,
                   .queueCount = count,
                   .pQueuePriorities = kPriorities.data()});
  }
  return all;
}

}  // namespace keel::gpu
