// The machine that the process runs on.
#pragma once

#include <chrono>
#include <cstdint>

namespace keel {

int64_t physical_host_bytes();

// How much more memory the process can take before the system, or its cgroup, runs short.
int64_t available_host_bytes();

// A steady clock.
inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace keel
