// Lets an entry's failure follow the data: what is computed from a failed result has failed too.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/tape/entry.h"
#include "runtime/tape/stains.h"

namespace keel::runtime {

struct Failure {
  struct Index {
    int64_t value = 0;
    int64_t size = 0;

    bool operator==(const Index&) const = default;
  };

  std::string text;
  std::optional<Index> index;  // set if it is one that was out of bounds
  uint64_t kernel = 0;         // its hash

  // An earlier failure that this one only repeats, as a backward pass repeats its forward pass's.
  std::shared_ptr<Failure> original;
  bool raised = false;
};

// A failure is learnt of late, when later entries have run. So what each entry reads and writes is
// kept until its window has settled, and is looked at only if something has failed. It is kept as
// it was before fusion, since a fused kernel mixes results that do not depend on each other.
class Failures {
 public:
  // The thread that runs windows calls these. follow() numbers the entries.
  void follow(Window& window);
  void report(uint64_t entry, const std::shared_ptr<Failure>& failure);
  // For a kernel that does not compile. False if a replay needs it and it did compile before.
  bool report_skipped(const Entry& entry, const std::string& cause);
  // A fault that spoils no data.
  void announce(const std::string& text);
  // Null unless the entry fails. All that it depends on must have been reported.
  std::shared_ptr<Failure> failure_of(uint64_t entry) const;
  // All entries up to this one have been reported.
  void settle(uint64_t last_entry);
  const Stains& stains() const { return stains_; }

  // Any thread may call these two. A failure is raised as itself once. Later it is a plain Error,
  // which a loop that skips bad batches does not catch.
  [[noreturn]] void raise(const std::shared_ptr<Failure>& failure);
  // Raises the first that nobody has seen, if there is one, and counts the rest as seen.
  void raise_unseen();

 private:
  struct Touch {
    Stains::Range range;
    uint16_t entry;  // counted in its window
    Use use;
  };
  struct Trail {
    uint64_t first_entry = 0;
    uint64_t last_entry = 0;
    std::vector<Touch> touches;
    std::vector<uint64_t> freed;
  };

  // Calls visit(entry, failure, inherited) for each entry that fails.
  template <class Visit>
  void walk(const Trail& trail, Stains& stains, Visit visit) const;
  void add_unseen(const std::shared_ptr<Failure>& failure);

  uint64_t followed_ = 0;
  uint64_t settled_ = 0;
  std::deque<Trail> trails_;                               // of the windows in between
  std::map<uint64_t, std::shared_ptr<Failure>> reported_;  // by entry, of the same windows
  std::unordered_set<uint64_t> broken_kernels_;
  Stains stains_;

  std::mutex mutex_;  // for what follows, and for each failure's `original` and `raised`
  std::vector<std::shared_ptr<Failure>> unseen_;
  std::atomic<bool> has_unseen_ = false;
};

}  // namespace keel::runtime
