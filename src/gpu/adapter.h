// A physical device: what it offers, and which of its features Keel turns on.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "gpu/capabilities.h"
#include "gpu/heaps.h"
#include "gpu/instance.h"
#include "gpu/queue_plan.h"
#include "support/settings.h"

namespace keel::gpu {

// What tells one GPU from another, in the list of all drivers' devices.
struct Listing {
  VkDriverId driver{};
  uint32_t vendor = 0;
  VkPhysicalDeviceType type{};
  std::array<uint8_t, VK_UUID_SIZE> uuid{};
  std::optional<std::array<uint32_t, 4>> pci;  // domain, bus, device and function
};

// Its feature structs point at each other, so it stays where it was made.
class Adapter {
 public:
  Adapter(const Instance& instance, VkPhysicalDevice physical, const Settings& settings);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;
  ~Adapter() = default;

  bool has_extension(const char* name) const { return lists(offered_, name); }
  const VkPhysicalDeviceFeatures2& features() const { return features_; }

  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties{};
  VkDriverId driver_id{};
  Listing listing;
  Capabilities capabilities;
  Heaps heaps;
  std::string missing;  // what Keel needs and the device lacks; empty if it is usable
  std::vector<const char*> extensions;
  QueuePlan queues;
  int64_t largest_allocation = 0;
  uint32_t timestamp_bits = 0;  // 0 without timestamps
  bool pins_subgroup_size = false;
  uint32_t narrowest_subgroup = 0;  // that can be pinned
  uint32_t widest_subgroup = 0;
  uint32_t most_subgroups = 0;      // in a workgroup, when their size is pinned
  uint32_t registers_per_lane = 0;  // which all the subgroups on one SIMD share; only AMD says

 private:
  bool enable(const char* extension);
  void read_features(const Instance& instance);
  void read_properties(const Instance& instance);
  void read_matrices(const Instance& instance);
  void read_queues_and_memory(const Instance& instance);
  void plan_copies();
  void plan_large_buffers();

  std::vector<VkQueueFamilyProperties> families_;
  bool binds_pieces_ = false;
  VkDeviceSize largest_buffer_ = 0;  // if it does
  std::vector<VkExtensionProperties> offered_;
  VkPhysicalDeviceFeatures2 features_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13_{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
#ifdef KEEL_MATRIX_CORES
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrix2_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16_{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
#endif
};

}  // namespace keel::gpu
