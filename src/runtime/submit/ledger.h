// The part of the runtime's state that outlives a lost device.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/submit/mailbox.h"
#include "runtime/submit/stats.h"
#include "support/settings.h"

namespace keel::runtime {

struct Ledger {
  Settings settings;
  Mailbox mailbox;
  Counters counters;
  Gauge reserved_bytes;
  Gauge slabs;
  int64_t limit_bytes = 0;
  int64_t spill_bytes = 0;  // how far KEEL_SPILL=1 lets live blocks exceed the limit

  double slowness = 1;  // measured over estimated GPU time, on the cautious side
  double submission_seconds = 0.05;
  uint64_t last_reported_check = 0;
  bool replaying = false;

  bool profiling = false;
  std::vector<KernelTime> profile;
  std::atomic<bool> closing = false;
};

}  // namespace keel::runtime
