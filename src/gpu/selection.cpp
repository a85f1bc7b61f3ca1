#include "gpu/selection.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "gpu/quirks.h"
#include "support/errors.h"
#include "support/os/environment.h"
#include "support/text.h"

namespace keel::gpu {
namespace {

using Adapters = std::vector<std::unique_ptr<Adapter>>;

int preference(const Adapter& adapter) {
  // The system may have an old lavapipe beside the environment's.
  if (adapter.capabilities.on_cpu) return adapter.capabilities.max_loop_iterations == 0 ? 2 : 3;
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0 : 1;
}

Adapters usable_adapters(const Instance& instance, const Settings& settings) {
  Adapters usable;
  std::vector<std::string> refused;
  for (VkPhysicalDevice physical : instance.physical_devices()) {
    auto adapter = std::make_unique<Adapter>(instance, physical, settings);
    if (adapter->missing.empty()) {
      usable.push_back(std::move(adapter));
    } else {
      refused.push_back(fmt::format("{} lacks {}", adapter->capabilities.name, adapter->missing));
    }
  }
  if (usable.empty()) {
    throw Error("keel: no Vulkan device has what Keel needs: {}. Update the driver.",
                fmt::join(refused, "; "));
  }
  std::ranges::stable_sort(usable, {}, [](const auto& adapter) { return preference(*adapter); });
  return usable;
}

void add_once(Adapters& selected, std::unique_ptr<Adapter> adapter) {
  const auto twin = std::ranges::find_if(
      selected, [&](const auto& other) { return is_same_gpu(other->listing, adapter->listing); });
  // Drivers that the user has listed are taken as listed.
  if (twin == selected.end() || environment_variable("VK_DRIVER_FILES")) {
    selected.push_back(std::move(adapter));
  } else if (is_first_choice(adapter->driver_id) && !is_first_choice((*twin)->driver_id)) {
    *twin = std::move(adapter);
  }
}

// A longer number, such as 4090, is part of a name.
bool is_index_or_uuid(const std::string& item) {
  return item.starts_with("gpu-") || (!item.empty() && item.size() <= 2 && is_digits(item));
}

// A UUID is written as schedulers and nvidia-smi write it, and may be cut short.
bool names(std::string item, size_t index, const Adapter& adapter) {
  if (!item.starts_with("gpu-")) return std::stoul(item) == index;
  std::erase(item, '-');
  return fmt::format("gpu{:02x}", fmt::join(adapter.listing.uuid, "")).starts_with(item);
}

// In the list's order. None if an item names no further device.
Adapters take_listed(Adapters& all, const std::vector<std::string>& items) {
  Adapters selected;
  for (const std::string& item : items) {
    size_t i = 0;
    while (i < all.size() && (all[i] == nullptr || !names(item, i, *all[i]))) ++i;
    if (i == all.size()) return {};
    selected.push_back(std::move(all[i]));
  }
  return selected;
}

}  // namespace

bool is_same_gpu(const Listing& first, const Listing& second) {
  if (first.type == VK_PHYSICAL_DEVICE_TYPE_CPU || first.vendor != second.vendor) return false;
  const bool addressed = first.pci && second.pci;
  if (addressed && first.pci != second.pci) return false;
  // The parts of a partitioned card share an address.
  if (first.driver == second.driver) return first.uuid == second.uuid;
  // Each driver has its own way to make a UUID, and a machine has one integrated GPU.
  return addressed || first.uuid == second.uuid ||
         (first.type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU && second.type == first.type);
}

Adapters select_adapters(const Instance& instance, const Settings& settings) {
  Adapters usable = usable_adapters(instance, settings);
  const std::string wanted = folded(settings.device);
  const std::vector<std::string> items = comma_separated(wanted);
  const bool is_list = !items.empty() && std::ranges::all_of(items, is_index_or_uuid);
  Adapters selected;
  Adapters others;
  for (auto& adapter : usable) {
    const Capabilities& can = adapter->capabilities;
    const bool chosen = wanted.empty()
                            ? selected.empty() || !can.on_cpu
                            : !is_list && folded(can.name).find(wanted) != std::string::npos;
    add_once(chosen ? selected : others, std::move(adapter));
  }
  std::vector<std::string> offered;
  for (const auto& adapter : others) {
    offered.push_back(fmt::format("{} ({})", offered.size(), adapter->capabilities.name));
  }
  if (is_list) selected = take_listed(others, items);
  if (selected.empty()) {
    throw BadValue(
        "keel: KEEL_DEVICE='{}' matches no device. Use an index, a list of them or part of a name: "
        "{}.",
        settings.device, fmt::join(offered, ", "));
  }
  return selected;
}

}  // namespace keel::gpu
