// Decides whether the memory of one source line keeps growing.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace keel::aten {

// Time is counted in allocations, so that no verdict depends on the machine's speed.
using Tick = int64_t;

struct Moment {
  Tick tick = 0;
  int64_t step = 0;  // of any optimizer
};

class Growth {
 public:
  explicit Growth(Moment first) : first_(first) {}

  void add(int64_t bytes, Tick now) { change(bytes, now); }
  void remove(int64_t bytes, Tick born, Tick now);
  int64_t bytes() const { return bytes_; }

  // Since when the line has been leaving blocks behind, given the births of those that are alive.
  std::optional<Tick> piling_since(std::vector<Moment> births, Moment now) const;
  // Whether the least that it holds has risen all along, as when a tensor is extended by a copy.
  bool swells(Tick now) const;

 private:
  void change(int64_t bytes, Tick now);

  Moment first_;
  Tick longest_life_ = 0;  // of the blocks that were freed
  int64_t bytes_ = 0;
  std::vector<int64_t> lows_;  // the least of `bytes_` in each stretch of time
  Tick stretch_ = 1;
};

}  // namespace keel::aten
