// The ranges of blocks that hold no valid data, each with the failure that it comes from.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace keel::runtime {

struct Failure;

class Stains {
 public:
  struct Range {
    uint64_t block = 0;  // its key
    int64_t begin = 0;
    int64_t end = 0;
    uint32_t pattern = 0;  // see Access

    bool operator==(const Range&) const = default;
  };

  bool empty() const { return blocks_.empty(); }
  // Null if none overlaps the range.
  std::shared_ptr<Failure> find(const Range& range) const;
  void add(const Range& range, const std::shared_ptr<Failure>& failure);
  // Removes what a write to the range is sure to replace.
  void overwrite(const Range& range);
  void forget(uint64_t block) { blocks_.erase(block); }

 private:
  struct Stain {
    Range range;
    std::shared_ptr<Failure> failure;
  };

  std::unordered_map<uint64_t, std::vector<Stain>> blocks_;
};

}  // namespace keel::runtime
