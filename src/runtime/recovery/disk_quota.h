// Keeps what snapshots write to a disk under a daily cap, which spares an SSD its wear.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace keel::runtime {

// Half a day's bytes may go at once and the other half accrues over the day, so no 24 hours see
// more than the cap. All processes that use a folder share its quota.
class DiskQuota {
 public:
  static constexpr double kBytesPerDay = 100e9;
  static constexpr double kSecondsPerDay = 24 * 3600;
  static constexpr double kAccruedPerSecond = kBytesPerDay / 2 / kSecondsPerDay;

  explicit DiskQuota(const std::string& folder) : path_(folder + "/snapshot-quota") {}

  // Takes the bytes if there are that many. `now` is in seconds on the calendar's clock.
  bool take(int64_t bytes, double now) const;
  // For bytes that were taken but not written.
  void give_back(int64_t bytes, double now) const { take(-bytes, now); }

 private:
  std::string path_;
};

}  // namespace keel::runtime
