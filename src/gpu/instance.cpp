#include "gpu/instance.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "support/errors.h"
#include "support/os/environment.h"
#include "support/os/library.h"

namespace keel::gpu {
namespace {

constexpr const char* kRemedy =
    "Install your GPU's Vulkan driver (Linux: mesa-vulkan-drivers or NVIDIA's driver, with "
    "libvulkan1; macOS: MoltenVK), or conda-forge's mesa-lavapipe to run without a GPU. "
    "`keel doctor` shows what Keel finds.";

// A loader in a conda environment only finds that environment's drivers and layers if its share/
// folder is on the search path, which nothing sees to when the environment is not activated.
// It goes first, since the system's layers may be too old for that loader's drivers.
void search_beside(void* loader_symbol) {
  const std::filesystem::path library = library_of(loader_symbol);
  if (library.empty()) return;
  const std::string share = library.parent_path().parent_path() / "share";
  std::string path = environment_variable("XDG_DATA_DIRS").value_or("");
  if (path.empty()) path = "/usr/local/share:/usr/share";
  std::error_code ignored;
  if (std::filesystem::exists(share + "/vulkan", ignored) &&
      (":" + path + ":").find(":" + share + ":") == std::string::npos) {
    set_environment_variable("XDG_DATA_DIRS", share + ":" + path);
  }
}

PFN_vkGetInstanceProcAddr open_loader() {
  for (const char* name : {"libvulkan.so.1", "libvulkan.1.dylib", "libMoltenVK.dylib",
                           "/opt/homebrew/lib/libvulkan.1.dylib"}) {
    void* symbol = load_symbol(name, "vkGetInstanceProcAddr");
    if (symbol == nullptr) continue;
    search_beside(symbol);
    return reinterpret_cast<PFN_vkGetInstanceProcAddr>(symbol);
  }
  throw Error("keel: the Vulkan loader is not installed. {}", kRemedy);
}

PFN_vkGetInstanceProcAddr loader() {
  static const PFN_vkGetInstanceProcAddr kLoader = open_loader();
  return kLoader;
}

}  // namespace

bool lists(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions,
                             [&](const auto& listed) { return listed.extensionName == name; });
}

Instance::Instance(bool validate) {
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
  // These are MoltenVK's defaults, but a stray override of either would corrupt results silently.
  constexpr int32_t kOff = 0;
  constexpr int32_t kAsTheShaderAsks = 2;
  const std::array<VkLayerSettingEXT, 2> pinned{
      {{"MoltenVK", "MVK_CONFIG_RESUME_LOST_DEVICE", VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &kOff},
       {"MoltenVK", "MVK_CONFIG_FAST_MATH_ENABLED", VK_LAYER_SETTING_TYPE_INT32_EXT, 1,
        &kAsTheShaderAsks}}};
  const VkLayerSettingsCreateInfoEXT layer_settings{
      .sType = VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
      .settingCount = pinned.size(),
      .pSettings = pinned.data()};
  if (enable(VK_EXT_LAYER_SETTINGS_EXTENSION_NAME)) info.pNext = &layer_settings;
#endif
  const char* const validation_layer = "VK_LAYER_KHRONOS_validation";
  const auto synchronization = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT validation{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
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
  if (result != VK_SUCCESS) throw Error("keel: no Vulkan driver was found. {}", kRemedy);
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
  if (devices.empty()) throw Error("keel: no Vulkan driver offers a device. {}", kRemedy);
  return devices;
}

PFN_vkVoidFunction Instance::function(const char* name) const { return loader()(handle_, name); }

std::string Instance::take_error() {
  const std::scoped_lock lock(error_mutex_);
  return std::exchange(error_, {});
}

VkBool32 Instance::on_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                              VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                              const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) {
  auto* instance = static_cast<Instance*>(self);
  const std::scoped_lock lock(instance->error_mutex_);
  if (instance->error_.empty()) instance->error_ = data->pMessage;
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
