#include "gpu/instance.h"

#include <algorithm>
#include <array>

#include "gpu/loader.h"
#include "support/errors.h"
#include "support/os/environment.h"

namespace keel::gpu {

bool lists(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions,
                             [&](const auto& listed) { return listed.extensionName == name; });
}

Instance::Instance(bool validate) {
  const DriverSearch search;
  const auto list_extensions = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      function("vkEnumerateInstanceExtensionProperties"));
  const auto offered = enumerate<VkExtensionProperties>(
      [&](uint32_t* count, auto* items) { list_extensions(nullptr, count, items); });
  std::vector<const char*> extensions;
  const auto enable = [&](const char* name) {
    if (lists(offered, name)) extensions.push_back(name);
    return lists(offered, name);
  };

  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "Keel",
                                      .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  const bool messages = enable(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
  if (enable(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
#ifdef VK_EXT_layer_settings
  // The first two are MoltenVK's defaults, but a stray override would corrupt results silently.
  constexpr int32_t kOff = 0;
  constexpr int32_t kAsTheShaderAsks = 2;
  const std::array<VkLayerSettingEXT, 3> pinned{
      {{"MoltenVK", "MVK_CONFIG_RESUME_LOST_DEVICE", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &kOff},
       {"MoltenVK", "MVK_CONFIG_FAST_MATH_ENABLED", VK_LAYER_SETTING_TYPE_INT32_EXT, 1,
        &kAsTheShaderAsks},
       {"MoltenVK", "MVK_CONFIG_LOG_LEVEL", VK_LAYER_SETTING_TYPE_INT32_EXT, 1, &kOff}}};
  // Its log would print a screenful for each instance. Errors still reach on_message().
  const bool quiet = messages && !environment_variable("MVK_CONFIG_LOG_LEVEL");
  const VkLayerSettingsCreateInfoEXT layer_settings{
      .sType = VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
      .settingCount = quiet ? 3U : 2U,
      .pSettings = pinned.data()};
  if (enable(VK_EXT_LAYER_SETTINGS_EXTENSION_NAME)) info.pNext = &layer_settings;
#endif
  const char* const validation_layer = "VK_LAYER_KHRONOS_validation";
  const auto synchronization = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT validation{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                           .pNext = info.pNext,
                                           .enabledValidationFeatureCount = 1,
                                           .pEnabledValidationFeatures = &synchronization};
  if (validate) {
    extensions.push_back(VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME);
    info.pNext = &validation;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &validation_layer;
  }
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();

  const auto create = reinterpret_cast<PFN_vkCreateInstance>(function("vkCreateInstance"));
  const VkResult result = create(&info, nullptr, &handle_);
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    throw Error("keel: KEEL_VALIDATE=1 needs Vulkan's validation layers, which are not installed");
  }
  if (result != VK_SUCCESS) throw Error("keel: no Vulkan driver was found. {}", kDriverRemedy);
#define KEEL_LOAD_FUNCTION(name) name = reinterpret_cast<PFN_##name>(function(#name));
  KEEL_INSTANCE_FUNCTIONS(KEEL_LOAD_FUNCTION)
#undef KEEL_LOAD_FUNCTION
  if (messages) listen();
}

Instance::~Instance() {
  if (messenger_ != VK_NULL_HANDLE) vkDestroyDebugUtilsMessengerEXT(handle_, messenger_, nullptr);
  vkDestroyInstance(handle_, nullptr);
}

std::vector<VkPhysicalDevice> Instance::physical_devices() const {
  auto devices = enumerate<VkPhysicalDevice>(
      [&](uint32_t* count, auto* items) { vkEnumeratePhysicalDevices(handle_, count, items); });
  if (devices.empty()) throw Error("keel: no Vulkan driver offers a device. {}", kDriverRemedy);
  return devices;
}

PFN_vkVoidFunction Instance::function(const char* name) const { return loader()(handle_, name); }

std::string Instance::take_errors() {
  const std::scoped_lock lock(error_mutex_);
  const auto thread = std::this_thread::get_id();
  const bool any_here = std::ranges::count(errors_, thread, &Logged::thread) > 0;
  const auto taken = [&](const Logged& error) { return !any_here || error.thread == thread; };
  std::string text;
  for (const Logged& error : errors_) {
    if (taken(error)) text += (text.empty() ? "" : "\n") + error.text;
  }
  std::erase_if(errors_, taken);
  return text;
}

VkBool32 Instance::on_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                              VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                              const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) {
  auto* instance = static_cast<Instance*>(self);
  const std::scoped_lock lock(instance->error_mutex_);
  constexpr size_t kMostKept = 16;  // one for each thread that compiles
  if (instance->errors_.size() == kMostKept) instance->errors_.pop_front();
  instance->errors_.push_back({std::this_thread::get_id(), data->pMessage});
  return VK_FALSE;
}

void Instance::listen() {
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = on_message,
      .pUserData = this};
  if (vkCreateDebugUtilsMessengerEXT(handle_, &info, nullptr, &messenger_) != VK_SUCCESS) {
    messenger_ = VK_NULL_HANDLE;
  }
}

const Instance& lasting_instance() {
  static const Instance* const kInstance = new Instance(false);
  return *kInstance;
}

}  // namespace keel::gpu
