// A driver's claim is not proof: checks the features that have a plain substitute.
#pragma once

#include <cstdint>

#include "codegen/disk_cache.h"
#include "gpu/device.h"

namespace keel::runtime {

struct Defects {
  bool arithmetic = false;  // it contracts or reorders, so fusing would change bits
  bool subgroups = false;
  bool matrices = false;
};

// Warns of each defect. The test runs on a device of its own, once for each driver: the verdict is
// cached on disk.
Defects find_defects(uint32_t index, const gpu::Device& device, const Settings& settings,
                     gpu::Faults& faults, codegen::DiskCache& disk);

}  // namespace keel::runtime
