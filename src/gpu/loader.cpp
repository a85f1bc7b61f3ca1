#include "gpu/loader.h"

#include <filesystem>
#include <vector>

#include "support/errors.h"
#include "support/os/environment.h"
#include "support/os/library.h"

namespace keel::gpu {
namespace {

constexpr const char* kSearchPath = "XDG_DATA_DIRS";
std::mutex searching;

std::vector<std::string> places_of_loader() {
  // macOS looks in none of these by itself: LunarG's SDK, Homebrew, its installer, and MacPorts.
  std::vector<std::string> folders{"", "/opt/homebrew/lib/", "/usr/local/lib/", "/opt/local/lib/"};
  if (const auto sdk = environment_variable("VULKAN_SDK"); sdk && !sdk->empty()) {
    folders.insert(folders.begin() + 1, *sdk + "/lib/");
  }
  std::vector<std::string> places{"libvulkan.so.1"};
  // MoltenVK can stand in for the loader, but then has no layers.
  for (const char* name : {"libvulkan.1.dylib", "libMoltenVK.dylib"}) {
    for (const std::string& folder : folders) places.push_back(folder + name);
  }
  return places;
}

PFN_vkGetInstanceProcAddr open_loader() {
  for (const std::string& place : places_of_loader()) {
    if (void* symbol = load_symbol(place.c_str(), "vkGetInstanceProcAddr")) {
      return reinterpret_cast<PFN_vkGetInstanceProcAddr>(symbol);
    }
  }
  throw Error("keel: the Vulkan loader is not installed. {}", kDriverRemedy);
}

}  // namespace

PFN_vkGetInstanceProcAddr loader() {
  static const PFN_vkGetInstanceProcAddr kLoader = open_loader();
  return kLoader;
}

DriverSearch::DriverSearch() : lock_(searching), before_(environment_variable(kSearchPath)) {
  const std::filesystem::path library = library_of(reinterpret_cast<const void*>(loader()));
  const std::string share = library.parent_path().parent_path() / "share";
  std::string path = before_.value_or("");
  if (path.empty()) path = "/usr/local/share:/usr/share";
  std::error_code ignored;
  changed_ = library.is_absolute() && std::filesystem::exists(share + "/vulkan", ignored) &&
             (":" + path + ":").find(":" + share + ":") == std::string::npos;
  // It goes first, since the system's layers may be too old for that loader's drivers.
  if (changed_) set_environment_variable(kSearchPath, share + ":" + path);
}

DriverSearch::~DriverSearch() {
  if (changed_) set_environment_variable(kSearchPath, before_);
}

}  // namespace keel::gpu
