// A quantity that goes up and down, as PyTorch's memory statistics record one.
#pragma once

#include <algorithm>
#include <cstdint>

namespace keel::memory {

struct Gauge {
  int64_t current = 0;
  int64_t peak = 0;
  int64_t added = 0;
  int64_t removed = 0;

  void add(int64_t amount) {
    current += amount;
    added += amount;
    peak = std::max(peak, current);
  }
  void remove(int64_t amount) {
    current -= amount;
    removed += amount;
  }
  void reset_peak() { peak = current; }
  void reset_totals() { added = removed = 0; }
};

}  // namespace keel::memory
