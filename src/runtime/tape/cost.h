// Estimates of GPU time.
#pragma once

#include <algorithm>

#include "gpu/capabilities.h"

namespace keel::runtime {

inline double estimate_seconds(const gpu::Capabilities& device, double flops, double bytes) {
  const double launch = device.on_cpu ? 40e-6 : 2e-6;
  return launch + std::max(flops / device.flops_per_second, bytes / device.bytes_per_second);
}

}  // namespace keel::runtime
