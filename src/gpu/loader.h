// Finds Vulkan's loader, and lets it find its drivers.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "gpu/vulkan.h"

namespace keel::gpu {

inline constexpr const char* kDriverRemedy =
    "Install your GPU's Vulkan driver (Linux: mesa-vulkan-drivers or NVIDIA's driver, with "
    "libvulkan1; macOS: MoltenVK), or conda-forge's mesa-lavapipe to run without a GPU. "
    "`keel doctor` shows what Keel finds.";

// Throws Error, with the remedy, if there is none.
PFN_vkGetInstanceProcAddr loader();

// A loader in a conda environment finds that environment's drivers and layers only if its share/
// folder is in XDG_DATA_DIRS, which nothing sees to when the environment is not activated. So it is
// there while an instance is made, and no longer: other libraries and child processes read it too.
class DriverSearch {
 public:
  DriverSearch();
  DriverSearch(const DriverSearch&) = delete;
  DriverSearch& operator=(const DriverSearch&) = delete;
  ~DriverSearch();

 private:
  std::scoped_lock<std::mutex> lock_;
  std::optional<std::string> before_;
  bool changed_ = false;
};

}  // namespace keel::gpu
