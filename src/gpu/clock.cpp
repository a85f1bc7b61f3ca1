#include "gpu/clock.h"

#include <cmath>

namespace keel::gpu {

double Clock::seconds_at(uint64_t tick, double now) {
  if (!last_) first_seconds_ = now;
  const Reading last = last_.value_or(Reading{tick, now});
  auto ticks = static_cast<int64_t>(tick - last.tick);
  if (bits_ < 63) {
    const auto turn = static_cast<int64_t>(uint64_t{1} << bits_);
    ticks %= turn;
    const double missing = ((now - last.now) / seconds_per_tick_) - static_cast<double>(ticks);
    ticks += turn * std::llround(missing / static_cast<double>(turn));
  }
  ticks_since_first_ += ticks;
  last_ = {tick, now};
  return first_seconds_ + (static_cast<double>(ticks_since_first_) * seconds_per_tick_);
}

}  // namespace keel::gpu
