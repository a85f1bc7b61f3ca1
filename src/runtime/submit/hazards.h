// Finds how early each step can run, from the addresses that it touches.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace keel::runtime {

struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool writes = false;
  uint64_t siblings = 0;
};

// Steps of one level are independent of each other, and a barrier separates the levels.
class Hazards {
 public:
  // The lowest level, from 1, above every earlier step that these ranges conflict with.
  uint32_t add(std::span<const AddressRange> ranges);
  void clear();

 private:
  struct Span {
    uint64_t end = 0;
    uint32_t written = 0;  // the highest level that does
    uint32_t read = 0;
    uint64_t siblings = 0;  // of the latest write
    uint32_t written_before_siblings = 0;
  };
  using Spans = std::map<uint64_t, Span>;

  Spans::iterator insert(Spans::iterator next, uint64_t begin, const Span& span);
  // Splits and fills so that whole spans cover the range, and returns the first.
  Spans::iterator cover(const AddressRange& range);
  // Siblings' ranges are staggered, so each would otherwise walk the splits of all the earlier
  // ones.
  void join_equal_spans(const AddressRange& range);

  Spans spans_;
  std::vector<Spans::node_type> spare_;
  std::vector<Spans::iterator> firsts_;
};

}  // namespace keel::runtime
