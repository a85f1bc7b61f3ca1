// The window that is being recorded, and the rule for where it ends.
#pragma once

#include <optional>
#include <utility>

#include "runtime/tape/entry.h"

namespace keel::runtime {

// Where a window is cut depends on the entries alone, never on timing.
class Tape {
 public:
  // `launch_seconds` is the estimate for an empty kernel.
  explicit Tape(double launch_seconds)
      : shortest_(kShortestLaunches * launch_seconds),
        longest_(kLongestLaunches * launch_seconds),
        bound_(shortest_) {}

  // Says whether to call cut_at_bound() now.
  bool append(Entry&& entry);
  void free(const memory::Block& block) { window_.freed.push_back(block); }
  void add(std::shared_ptr<Mark> mark) { window_.marks.push_back(std::move(mark)); }
  bool empty() const {
    return window_.entries.empty() && window_.freed.empty() && window_.marks.empty();
  }
  size_t size() const { return window_.entries.size(); }
  // How many entries that check their indices it has ever taken.
  uint64_t checks() const { return checks_; }

  // Takes everything. After a wait the device is idle, so windows start short. They grow while it
  // has work.
  Window cut(bool before_wait);
  // Keeps the newest entries back if that parts fewer of those that could fuse.
  Window cut_at_bound();

  static constexpr size_t kMaxEntries = 4096;

 private:
  // A window is first worth about one submission's latency, and grows until that cost is lost in
  // it.
  static constexpr double kShortestLaunches = 40;
  static constexpr double kLongestLaunches = 1000;

  bool is_overfull() const;
  size_t find_cheapest_cut(size_t due) const;

  Window window_;
  double seconds_ = 0;
  int64_t uploaded_ = 0;
  double shortest_;
  double longest_;
  double bound_;
  size_t fewest_entries_ = 1;
  uint64_t checks_ = 0;
  std::optional<size_t> due_;  // the window's size when it reached its bound
};

}  // namespace keel::runtime
