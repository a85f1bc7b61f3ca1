// Remembers the kernels that a driver crashed on, so that the next run can avoid them.
//
// The first crash on a kernel hides the optional features that it used. If it used none, it is next
// compiled without optimisation, and after a second crash it is refused. Another driver, or another
// version of Keel's shaders, starts afresh.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "codegen/disk_cache.h"
#include "gpu/device.h"
#include "gpu/features.h"

namespace keel::codegen {

class Crashes {
 public:
  Crashes(const gpu::Device& device, const DiskCache& cache);

  // The features to hide. Warns of each crash.
  gpu::Features recall() const;

  // Calls `create`, which hands the kernel to the driver, saying whether to optimise it. Throws
  // Error instead if the driver has crashed both ways.
  void guard(const std::string& kernel_name, std::span<const uint32_t> spirv,
             const std::function<void(bool optimise)>& create) const;

 private:
  std::string driver_;
  std::string folder_;
};

}  // namespace keel::codegen
