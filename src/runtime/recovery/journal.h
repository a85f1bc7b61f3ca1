// What it takes to rebuild the device's memory: a snapshot, and every window since.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/submit/backend.h"

namespace keel::runtime {

class Journal {
 public:
  Journal(const gpu::Capabilities& device, Ledger& ledger);

  // False with KEEL_RECOVERY=0, and while recovery is suspended.
  bool can_replay() const { return ledger_.settings.recovery && !suspended_; }
  const HostCopies& snapshot() const { return snapshot_; }
  std::deque<Window>& windows() { return windows_; }

  // Takes a window that has been submitted.
  void add(Window window);
  // Takes a snapshot if one is due, or suspends recovery if one is needed but not possible.
  void tend(Backend& backend);

  // Frees what no recovery would need.
  void release_spare();

  std::vector<Holding> holdings() const;
  int64_t bound_bytes() const { return bound_bytes_; }

 private:
  double snapshot_seconds() const;
  // Says whether about as little is dirty as after any of the last windows.
  bool note_trough();
  bool allows_disk(int64_t bytes, double now);
  // False if there was nowhere to put it.
  bool take_snapshot(Backend& backend);
  // A copy for each dirty block: its own if it is spilled, else one to fill. Throws OutOfMemory.
  HostCopies find_room(const Placer& placer);
  std::shared_ptr<memory::HostCopy> new_copy(int64_t bytes, int64_t& memory_left);
  void keep_as_spare(std::shared_ptr<memory::HostCopy> copy);
  void trim_spare(int64_t most_bytes);
  void drop_expired(int64_t bytes);
  void clear();
  void suspend(const std::string& reason);

  Ledger& ledger_;
  int64_t bound_bytes_;
  int64_t snapshot_memory_bound_;

  HostCopies snapshot_;
  // Earlier snapshots' copies, by size. Fresh memory takes several times as long to fill.
  std::multimap<int64_t, std::shared_ptr<memory::HostCopy>> spare_;
  std::deque<Window> windows_;
  // Those from before the snapshot. They go a few at a time, while the device has work.
  std::deque<Window> expired_;
  int64_t expired_bytes_ = 0;
  int64_t bytes_ = 0;
  int64_t uploaded_bytes_ = 0;                   // of those
  std::unordered_map<uint64_t, int64_t> dirty_;  // live blocks written since the snapshot
  int64_t dirty_bytes_ = 0;
  std::array<int64_t, 32> recent_dirty_bytes_{};
  size_t tended_ = 0;
  bool suspended_ = false;
  bool warned_ = false;
  std::string refusal_;  // why the last snapshot could not be taken

  double last_snapshot_;
  double bytes_per_second_;
  double disk_allowance_;
  double disk_allowance_at_;
};

}  // namespace keel::runtime
