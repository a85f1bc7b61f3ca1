// Turns a device's timestamps into seconds on the host's clock.
#pragma once

#include <cstdint>
#include <optional>

namespace keel::gpu {

class Clock {
 public:
  Clock() = default;
  Clock(uint32_t valid_bits, double seconds_per_tick)
      : bits_(valid_bits), seconds_per_tick_(seconds_per_tick) {}

  // `now` is the host's time, a little after the tick. A counter of 36 bits wraps every hour or so,
  // and the host's clock tells how often it has since the last call.
  double seconds_at(uint64_t tick, double now);

 private:
  struct Reading {
    uint64_t tick;
    double now;
  };

  uint32_t bits_ = 0;
  double seconds_per_tick_ = 0;
  std::optional<Reading> last_;
  double first_seconds_ = 0;
  // Some counters start in 1970, where a double would resolve only a quarter of a microsecond.
  int64_t ticks_since_first_ = 0;
};

}  // namespace keel::gpu
