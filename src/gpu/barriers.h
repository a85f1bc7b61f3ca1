// Which of the barriers that were asked for a command buffer really needs.
#pragma once

#include <cstdint>

namespace keel::gpu {

// Where dispatches run in order anyway, a barrier between two of them only costs time: on macOS 15
// each ends a Metal encoder. It is then put off until something other than a dispatch is involved.
class Barriers {
 public:
  enum class Next : uint8_t { Dispatch, Transfer, Other };

  explicit Barriers(bool orders_dispatches = false) : orders_dispatches_(orders_dispatches) {}

  void request() { due_ = true; }

  // Call this before each command, and record a barrier if it says so.
  bool needed_before(Next next) {
    const bool is_ordered = orders_dispatches_ && next == Next::Dispatch && !transferred_;
    const bool needed = due_ && !is_ordered;
    if (needed) due_ = transferred_ = false;
    if (next == Next::Transfer) transferred_ = true;
    return needed;
  }

 private:
  bool orders_dispatches_;
  bool due_ = false;
  bool transferred_ = false;  // since the last barrier that was recorded
};

}  // namespace keel::gpu
