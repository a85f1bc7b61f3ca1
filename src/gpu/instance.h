// The Vulkan loader and instance.
#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/vulkan.h"

namespace keel::gpu {

bool lists(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

class Instance {
 public:
  // Throws Error, with the remedy, if there is no loader or no driver.
  explicit Instance(bool validate);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  std::vector<VkPhysicalDevice> physical_devices() const;
  PFN_vkVoidFunction function(const char* name) const;

  // The first error that a driver or a validation layer has logged since the last call.
  std::string take_error();

  KEEL_INSTANCE_FUNCTIONS(KEEL_DECLARE_FUNCTION)

 private:
  static VKAPI_ATTR VkBool32 VKAPI_CALL on_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                   VkDebugUtilsMessageTypeFlagsEXT types,
                                                   const VkDebugUtilsMessengerCallbackDataEXT* data,
                                                   void* self);
  void listen();

  VkInstance handle_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  std::mutex error_mutex_;
  std::string error_;
};

// An instance that is never destroyed, which keeps the drivers loaded. NVIDIA's fails to load
// again once a process has unloaded it a dozen times or so, as repeated recoveries would.
const Instance& lasting_instance();

}  // namespace keel::gpu
