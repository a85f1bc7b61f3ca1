// A copy on the host of every live block, as of one point on the tape.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/recovery/arrivals.h"
#include "runtime/recovery/disk_quota.h"
#include "runtime/submit/backend.h"
#include "support/key_table.h"

namespace keel::runtime {

// What the host can spare without running short.
int64_t spare_host_bytes();

class Snapshot {
 public:
  Snapshot(const gpu::Capabilities& device, const Settings& settings);

  const HostCopies& copies() const { return copies_; }
  // Notes what a submitted window writes and frees.
  void note(const Window& window);

  // What renew() would copy, and how long that would take.
  int64_t dirty_bytes() const { return dirty_bytes_; }
  double seconds_to_renew() const;
  // What renew() would take over from the journal instead.
  const Arrivals& arrivals() const { return arrivals_; }
  // What it has taken over, and those: bytes that came from the pool of uploads.
  int64_t uploaded_bytes() const;
  // What it holds of blocks that have been freed since.
  int64_t freed_bytes() const { return freed_bytes_; }
  bool exists() const { return renewals_ > 0; }
  double age_seconds() const;

  // Brings it up to the present, or throws NoRoom and stays as it was. It writes to disk no faster
  // than the quota accrues, unless it is `pressed`: then it takes any room that there is.
  void renew(Backend& backend, bool pressed, const Failures& failures, Counters& counters);
  // Only if no journal is left that could read them.
  void drop_freed();
  void let_go_of_arrivals(bool only_unfinished = false);
  void release_spare();

  // Throws Error unless it holds valid data for the range.
  void read(std::byte* target, const Access& range) const;
  std::vector<Holding> holdings(int64_t limit_bytes) const;

 private:
  void mark_dirty(const memory::Block& block);
  void mark_clean(const memory::Block& block);
  // The arrivals, and a copy for each dirty block: its own if it is spilled, else one to fill.
  HostCopies find_room(const Placer& placer, bool pressed);
  bool find_room_on_disk(const std::vector<uint64_t>& keys, int64_t bytes, HostCopies& copies);
  void keep_as_spare(std::shared_ptr<memory::HostCopy> copy);
  void trim_spare(int64_t most_bytes);

  std::string folder_;
  DiskQuota quota_;
  int64_t memory_bound_;
  double bytes_per_second_;
  double renewed_at_;
  int64_t renewals_ = 0;

  HostCopies copies_;
  int64_t bytes_in_memory_ = 0;  // of those, as of the last renewal
  Stains stains_;
  Arrivals arrivals_;
  // Earlier copies, by size. Fresh memory takes several times as long to fill.
  std::multimap<int64_t, std::shared_ptr<memory::HostCopy>> spare_;
  KeyTable<int64_t> dirty_;  // the sizes of live blocks that have been written since
  int64_t dirty_bytes_ = 0;
  std::vector<uint64_t> freed_;
  int64_t freed_bytes_ = 0;
};

}  // namespace keel::runtime
