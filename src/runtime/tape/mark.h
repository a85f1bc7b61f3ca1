// A point on the tape that the host can wait for.
#pragma once

#include <atomic>

namespace keel::runtime {

struct Mark {
  std::atomic<bool> reached = false;
  bool timed = true;
  double gpu_seconds = 0;  // the device's clock; valid once reached
};

}  // namespace keel::runtime
