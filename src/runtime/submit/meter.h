// What is measured of a device, through every loss of it.
#pragma once

#include <optional>
#include <vector>

#include "runtime/submit/stats.h"

namespace keel::runtime {

struct Meter {
  Counters counters;
  Gauge reserved_bytes;
  Gauge slabs;
  std::optional<std::vector<KernelTime>> profile;  // while one is being taken
};

}  // namespace keel::runtime
