// The figures that a stream reports.
#pragma once

#include <cstdint>
#include <string>

#include "memory/gauge.h"
#include "support/holding.h"

namespace keel::runtime {

// Running totals.
struct Counters {
  int64_t dispatches = 0;
  int64_t submits = 0;
  int64_t barriers = 0;
  int64_t kernels_compiled = 0;
  int64_t recoveries = 0;
  int64_t snapshots = 0;
  int64_t compactions = 0;
  int64_t spills = 0;
  double longest_submit_ms = 0;
  double gpu_busy_ms = 0;
  double snapshot_ms = 0;
};

using memory::Gauge;

struct MemoryStats {
  Gauge allocated_bytes;  // charged to live blocks
  Gauge blocks;
  Gauge reserved_bytes;  // slabs taken from the driver
  Gauge slabs;
  int64_t limit_bytes = 0;
  int64_t out_of_memory_errors = 0;
};

struct KernelTime {
  std::string name;
  double start_seconds = 0;  // the device's clock
  double seconds = 0;
  uint64_t origin = 0;  // its entry's
};

}  // namespace keel::runtime
