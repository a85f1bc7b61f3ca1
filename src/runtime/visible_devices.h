// Which devices the process may use.
#pragma once

#include <exception>
#include <vector>

#include "gpu/capabilities.h"
#include "support/settings.h"

namespace keel::runtime {

struct VisibleDevices {
  Settings settings;  // the process's, with `device` naming these
  std::vector<gpu::Capabilities> list;
  std::exception_ptr failure;  // why there are none
};

// Lets CUDA_VISIBLE_DEVICES choose where KEEL_DEVICE does not, as the drop-in asks.
void obey_cuda_visible_devices(bool obey);

// Loads the driver, and throws only for a bad setting. As with CUDA, a script may still set
// CUDA_VISIBLE_DEVICES after counting the devices.
const VisibleDevices& visible_devices();

// The same, but they then stay as they are, if there are any. This comes before opening one.
const VisibleDevices& settle_visible_devices();

}  // namespace keel::runtime
