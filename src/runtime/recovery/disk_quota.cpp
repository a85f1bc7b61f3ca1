#include "runtime/recovery/disk_quota.h"

#include <algorithm>

#include "support/os/shared_number.h"

namespace keel::runtime {

bool DiskQuota::take(int64_t bytes, double now) const {
  bool taken = false;
  // The file holds the time at which the quota will be whole again.
  const bool stored = change_shared_number(path_, [&](double whole_at) {
    whole_at = std::clamp(whole_at, now, now + kSecondsPerDay);
    const double later = whole_at + (static_cast<double>(bytes) / kAccruedPerSecond);
    taken = later <= now + kSecondsPerDay;
    return taken ? later : whole_at;
  });
  return stored && taken;
}

}  // namespace keel::runtime
