#include "gpu/selection.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "gpu/quirks.h"
#include "support/errors.h"

namespace keel::gpu {
namespace {

using Adapters = std::vector<std::unique_ptr<Adapter>>;

std::string lower_case(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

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
  if (twin == selected.end()) {
    selected.push_back(std::move(adapter));
  } else if (is_first_choice(adapter->driver_id) && !is_first_choice((*twin)->driver_id)) {
    *twin = std::move(adapter);
  }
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
  const std::string wanted = lower_case(settings.device);
  const bool by_index = wanted.size() <= 2 && wanted.find_first_not_of("0123456789") == wanted.npos;
  const bool any_gpu = !usable.front()->capabilities.on_cpu;
  Adapters selected;
  std::vector<std::string> names;
  for (size_t i = 0; i < usable.size(); ++i) {
    const Capabilities& can = usable[i]->capabilities;
    names.push_back(fmt::format("{} ({})", i, can.name));
    bool chosen = any_gpu ? !can.on_cpu : i == 0;
    if (!wanted.empty()) {
      chosen = by_index ? wanted == std::to_string(i)
                        : lower_case(can.name).find(wanted) != std::string::npos;
    }
    if (chosen) add_once(selected, std::move(usable[i]));
  }
  if (selected.empty()) {
    throw BadValue("keel: KEEL_DEVICE='{}' matches no device. Use an index or part of a name: {}.",
                   settings.device, fmt::join(names, ", "));
  }
  return selected;
}

}  // namespace keel::gpu
