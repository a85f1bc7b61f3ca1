// The window that is being recorded, and the rule for where it ends.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/entry.h"

namespace keel::runtime {

// Where a window is cut depends on the entries alone, never on timing.
class Tape {
 public:
  // `launch_seconds` is the estimate for an empty kernel.
  explicit Tape(double launch_seconds)
      : shortest_(40 * launch_seconds), longest_(1000 * launch_seconds), bound_(shortest_) {}

  // Says whether to cut now.
  bool append(Entry entry) {
    const bool fusible = holds_alternative<Map>(entry.work);
    if (holds_alternative<Upload>(entry.work)) uploaded_ += entry.accesses[0].bytes;
    seconds_ += entry.seconds;
    window_.entries.push_back(std::move(entry));
    // A cut in the middle of pointwise work would part a chain, and come before its temporaries
    // are freed.
    if (fusible) return window_.entries.size() >= kMaxEntries || seconds_ > 100 * longest_;
    return seconds_ >= bound_ || uploaded_ >= kMaxUploaded || window_.entries.size() >= kMaxEntries;
  }

  void free(const memory::Block& block) { window_.freed.push_back(block); }
  void add(std::shared_ptr<Mark> mark) { window_.marks.push_back(std::move(mark)); }
  bool empty() const {
    return window_.entries.empty() && window_.freed.empty() && window_.marks.empty();
  }
  size_t size() const { return window_.entries.size(); }

  // After a wait the device is idle, so windows start short. They grow while it has work.
  Window cut(bool before_wait) {
    bound_ = before_wait ? shortest_ : std::min(bound_ * 1.5, longest_);
    seconds_ = 0;
    uploaded_ = 0;
    return std::exchange(window_, {});
  }

  static constexpr size_t kMaxEntries = 4096;

 private:
  static constexpr int64_t kMaxUploaded = 8 * kMiB;

  Window window_;
  double seconds_ = 0;
  int64_t uploaded_ = 0;
  double shortest_;
  double longest_;
  double bound_;
};

}  // namespace keel::runtime
