// Finds the writes that nobody reads, on a walk from a window's end to its start.
#pragma once

#include <cstdint>
#include <unordered_set>

#include "runtime/tape/entry.h"

namespace keel::runtime {

// The blocks that the window frees, less those that the entries passed so far read.
class Unread {
 public:
  explicit Unread(const Window& window) {
    keys_.reserve(window.freed.size());
    for (const memory::Block& block : window.freed) keys_.insert(block.key());
  }

  bool contains(const Access& access) const { return keys_.contains(access.block.key()); }

  void pass(const Entry& entry) {
    for (const Access& access : entry.accesses) {
      if (access.reads()) keys_.erase(access.block.key());
    }
  }

 private:
  std::unordered_set<uint64_t> keys_;
};

}  // namespace keel::runtime
