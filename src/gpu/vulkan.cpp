#include "gpu/vulkan.h"

#include "support/errors.h"

namespace keel::gpu {

void check(VkResult result, const char* call, const std::string& reason) {
  if (result >= VK_SUCCESS) return;
  const std::string why = reason.empty() ? "" : ": " + reason;
  if (result == VK_ERROR_DEVICE_LOST) {
    throw DeviceLost("{} reported that the device is lost{}", call, why);
  }
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) {
    throw OutOfMemory("keel: the driver ran out of memory in {}{}", call, why);
  }
  throw Error("keel: {} failed with VkResult {}{}", call, static_cast<int>(result), why);
}

}  // namespace keel::gpu
