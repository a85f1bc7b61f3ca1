// The blocks that hold just what was uploaded to them, such as the weights of a model being loaded.
// The journal has their bytes already, so a snapshot takes those and copies nothing.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/submit/placer.h"

namespace keel::runtime {

class Arrivals {
 public:
  // Hears of every write, in order. Says whether the block is one of these afterwards. It becomes
  // one only if they then total at most `most_bytes`.
  bool note_write(const Entry& entry, const Access& access, int64_t most_bytes);
  void forget(uint64_t key);
  // Forgets, and returns, those whose uploads have not ended, or else all.
  std::vector<memory::Block> abandon(bool only_unfinished);
  // None may be unfinished.
  HostCopies copies() const;

  // Uploaded so far.
  int64_t bytes() const { return bytes_; }
  // Whether the latest write was in the middle of one.
  bool is_receiving() const { return receiving_; }

 private:
  struct Arrival {
    memory::Block block;
    std::vector<memory::HostCopy::Piece> pieces;
    int64_t bytes = 0;
  };

  std::unordered_map<uint64_t, Arrival> blocks_;
  int64_t bytes_ = 0;
  bool receiving_ = false;
};

}  // namespace keel::runtime
