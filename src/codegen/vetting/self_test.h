// A driver's claim is not proof: checks each optional feature against known answers.
#pragma once

#include <cstdint>

#include "codegen/disk_cache.h"
#include "gpu/device.h"
#include "gpu/features.h"

namespace keel::codegen {

// The features that gave wrong answers or crashed the driver, with a warning for each. The test
// runs on a device of its own, once for each driver: its verdict is cached.
gpu::Features find_defects(uint32_t index, const gpu::Device& device, const Settings& settings,
                           gpu::Faults& faults, DiskCache& cache);

}  // namespace keel::codegen
