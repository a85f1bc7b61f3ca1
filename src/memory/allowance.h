// How much the slabs may total. A loop soon has the slabs that suit it, and from then on more are
// only borrowed, so that changing shapes cannot make the heap creep.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/arithmetic.h"

namespace keel::memory {

// Its clock counts entries, so it depends on the tape alone.
class Allowance {
 public:
  static constexpr uint64_t kEntriesToSettle = 20'000;

  void tick() { ++clock_; }
  uint64_t clock() const { return clock_; }
  // The most that was ever live.
  int64_t peak() const { return peak_; }

  // Beyond this the heap grows only when it has no other way.
  int64_t comfortable_bytes() const { return peak_ + (peak_ / 12) + (48 * kMiB); }
  // Slabs that spare a loop its compactions may take it this far.
  int64_t promised_bytes() const { return peak_ + (peak_ / 10) + (62 * kMiB); }
  // Up to this it grows rather than compacts.
  int64_t ceiling() const { return is_settling() ? comfortable_bytes() : usual_bytes_; }
  // What is reserved beyond this is borrowed.
  int64_t usual_bytes() const { return usual_bytes_; }

  void note_live(int64_t bytes) {
    peak_ = std::max(peak_, bytes);
    // Random shapes keep setting records by small margins.
    if (peak_ > settling_on_ + (settling_on_ / 64)) settle_anew();
  }

  // Says whether a hole of this size was opened lately too, by a loop that is still settling.
  bool note_compaction(int64_t hole_bytes) {
    const bool again = std::ranges::find(holes_, hole_bytes) != holes_.end();
    holes_.at(compactions_++ % holes_.size()) = hole_bytes;
    return again && is_settling();
  }

  // After the heap has had to make room.
  void note_reserved(int64_t bytes) {
    if (is_settling() || hasty_returns_ >= kMostHastyReturns) {
      usual_bytes_ = bytes;
      hasty_returns_ = 0;
    }
  }

  // After it has tried to give back what it borrowed. What would not go stays for good.
  void note_return(int64_t reserved) {
    hasty_returns_ = clock_ - returned_at_ < kEntriesToSettle ? hasty_returns_ + 1 : 0;
    returned_at_ = clock_;
    usual_bytes_ = std::max(usual_bytes_, reserved);
  }

  void note_refusal(int64_t reserved) { usual_bytes_ = reserved; }

  void restart(int64_t live, int64_t reserved) {
    peak_ = live;
    usual_bytes_ = reserved;
    settle_anew();
  }

 private:
  // What is borrowed again and again is needed, and each return waits for the device.
  static constexpr int kMostHastyReturns = 3;

  bool is_settling() const { return clock_ - settling_since_ < kEntriesToSettle; }
  void settle_anew() {
    settling_on_ = peak_;
    settling_since_ = clock_;
  }

  uint64_t clock_ = 0;
  int64_t peak_ = 0;
  int64_t settling_on_ = 0;
  uint64_t settling_since_ = 0;
  int64_t usual_bytes_ = 0;
  uint64_t returned_at_ = 0;
  int hasty_returns_ = 0;
  std::array<int64_t, 8> holes_{};  // the last that were opened
  size_t compactions_ = 0;
};

}  // namespace keel::memory
