// The Vulkan instance.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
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

  // The errors that a driver or a validation layer has logged since the last call: those from this
  // thread, since others may be failing too, or if there are none, those from any.
  std::string take_errors();

  KEEL_INSTANCE_FUNCTIONS(KEEL_DECLARE_FUNCTION)

 private:
  struct Logged {
    std::thread::id thread;
    std::string text;
  };

  static VKAPI_ATTR VkBool32 VKAPI_CALL on_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                   VkDebugUtilsMessageTypeFlagsEXT types,
                                                   const VkDebugUtilsMessengerCallbackDataEXT* data,
                                                   void* self);
  void listen();

  VkInstance handle_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  std::mutex error_mutex_;
  std::deque<Logged> errors_;
};

// An instance that is never destroyed, which keeps the drivers loaded. NVIDIA's fails to load
// again once a process has unloaded it a dozen times or so, as repeated recoveries would.
const Instance& lasting_instance();

}  // namespace keel::gpu
