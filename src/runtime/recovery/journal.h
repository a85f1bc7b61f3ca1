// What it takes to rebuild the device's memory: a snapshot, and every window since.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "runtime/recovery/snapshot.h"

namespace keel::runtime {

class Journal {
 public:
  Journal(const gpu::Capabilities& device, const Settings& settings, const Failures& failures,
          Counters& counters);

  // False with KEEL_RECOVERY=0, and while recovery is suspended.
  bool can_replay() const { return enabled_ && !suspended_; }
  const Snapshot& snapshot() const { return snapshot_; }
  const std::deque<Window>& windows() const { return windows_; }
  // The highest memory limit that any of them ran under.
  int64_t limit_bytes() const { return limit_bytes_; }

  // Takes a window that has been submitted.
  void add(Window window, int64_t limit_bytes);
  // Renews the snapshot if that is due.
  void tend(Backend& backend);
  // Frees what no recovery would need, after renewing the snapshot if that frees much.
  void shrink(Backend& backend);

  std::vector<Holding> holdings(int64_t limit_bytes) const;
  int64_t bound_bytes() const;

 private:
  // What it holds, less what the next snapshot takes over.
  int64_t own_bytes() const { return bytes_ - snapshot_.arrivals().bytes(); }
  bool is_affordable() const;
  // Says whether about as little is dirty as after any of the last windows.
  bool note_trough();
  // False if there was no room, and then `refusal_` says why.
  bool renew(Backend& backend, bool pressed);
  void stretch_or_suspend();
  void drop_expired(int64_t bytes);
  void clear();

  // More than most steps have, so that they include the point between two.
  static constexpr size_t kRecentWindows = 32;

  bool enabled_;
  const Failures& failures_;
  Counters& counters_;
  Snapshot snapshot_;
  int64_t usual_bound_bytes_;
  int64_t stretched_bytes_ = 0;

  std::deque<Window> windows_;
  int64_t bytes_ = 0;
  int64_t limit_bytes_ = 0;
  // Those from before the snapshot. They go a few at a time, while the device has work.
  std::deque<Window> expired_;
  int64_t expired_bytes_ = 0;

  std::array<int64_t, kRecentWindows> recent_dirty_bytes_{};
  size_t tended_ = 0;
  bool suspended_ = false;
  bool warned_ = false;
  std::string refusal_;
  double retry_at_ = 0;
};

}  // namespace keel::runtime
