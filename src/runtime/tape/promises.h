// Uploads whose bytes are still on their way to the host, as the result of a collective is.
#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <unordered_set>
#include <vector>

#include "memory/block_table.h"
#include "runtime/tape/entry.h"

namespace keel::runtime {

struct Promise {
  std::shared_future<void> arrival;
  std::vector<Entry> entries;           // the uploads, and then the maps that wait with them
  std::unordered_set<uint32_t> blocks;  // all that those touch, each held in the table
};

// A promise's entries stay off the tape, so that work on other blocks overtakes them. Maps on its
// blocks join it, since a result is often cast or added up long before anything needs it. Any other
// entry that touches them has to wait. No two promises share a block.
class Promises {
 public:
  // Each keeps its bytes on the host, and its blocks allocated.
  static constexpr size_t kMost = 4;

  bool empty() const { return promises_.empty(); }
  size_t size() const { return promises_.size(); }
  std::shared_ptr<Promise> oldest() const { return empty() ? nullptr : promises_.front(); }

  // The promise that has to be kept before the entry can go anywhere, or null.
  std::shared_ptr<Promise> in_the_way_of(const Entry& entry) const;
  // If none is in its way: takes the entry if it has to wait with one, and says whether it did.
  bool take(Entry& entry, memory::BlockTable& table);

  // None may be in the way of the uploads.
  void add(std::shared_future<void> arrival, std::vector<Entry> uploads, memory::BlockTable& table);
  // False if it has been removed before.
  bool remove(const std::shared_ptr<Promise>& promise) {
    return std::erase(promises_, promise) != 0;
  }

 private:
  std::vector<std::shared_ptr<Promise>> promises_;
};

}  // namespace keel::runtime
