// Which of the kernels that this process has used do not fit in their registers.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gpu/device.h"

namespace keel::codegen {

struct Spills {
  int64_t kernels = 0;  // that the driver gave statistics for, whether they spill or not
  std::map<std::string, gpu::KernelStatistics> spilling;  // by name; the first hundred
};

// Any thread may call these.
void note_statistics(const gpu::Capabilities& device, const std::string& kernel,
                     const gpu::Pipeline& pipeline);
Spills spills_on(const gpu::Capabilities& device);

}  // namespace keel::codegen
