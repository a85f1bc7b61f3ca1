// A stretch of tape that can be appended again, on other blocks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "memory/pointer.h"
#include "runtime/tape/entry.h"

namespace keel::runtime {

class Stream;

// A generator's position.
struct Philox {
  uint64_t seed = 0;
  uint64_t offset = 0;
};

// Entries are kept as they were before fusion, so every later pass treats a replay as it treats
// eager work. In place of a block, an access names a slot: an input, or a block that the
// recorded code created.
class Recording {
 public:
  // What one replay of one segment works on.
  struct Sources {
    std::span<const std::byte* const> inputs;  // a raw Pointer or a host address for each
    std::span<const Philox> generators;
    std::span<const double> numbers;
  };

  // Appends the segments in turn. It frees the created blocks that nobody took.
  class Replay {
   public:
    explicit Replay(const Recording& recording);
    Replay(const Replay&) = delete;
    Replay& operator=(const Replay&) = delete;
    ~Replay();

    void append_segment(const Sources& sources);
    // In place of that, appends the steps before `end` that it has not yet, just as operators
    // would.
    void append_until(size_t end, const Sources& sources);
    // The block of a slot that the recorder was told to keep. The caller must release it.
    memory::Pointer take(uint32_t slot);

   private:
    struct Created {
      memory::Pointer block;
      bool owned = false;
    };

    memory::Pointer block_of(uint32_t slot);
    Entry instantiate(size_t index, const Sources& sources);

    const Recording* recording_;
    size_t segment_ = 0;
    size_t step_ = 0;
    std::vector<Created> created_;  // by slot
    std::vector<uint64_t> families_;
  };

  // Whether a replay would stay within the memory limit.
  bool fits() const;
  // Describes the first place at which the two would do different things.
  std::optional<std::string> difference(const Recording& other) const;

  size_t size() const { return steps_.size(); }
  bool touches(uint32_t slot) const { return slots_[slot].last_step.has_value(); }
  size_t steps_through_last_use(uint32_t slot) const {
    const std::optional<size_t> last = slots_[slot].last_step;
    return last ? *last + 1 : 0;
  }
  int64_t bytes_of(uint32_t slot) const { return slots_[slot].bytes; }
  int64_t host_bytes() const { return host_bytes_; }

 private:
  friend class Recorder;

  struct Step {
    Entry entry;
    // What a replay fills in: the input that an upload reads, the generator of a draw, or the
    // index of a map's number.
    std::optional<uint32_t> source;
    uint64_t source_offset = 0;
    std::vector<uint32_t> frees;
  };
  struct Slot {
    int64_t bytes = 0;  // of a block that is created
    std::optional<uint32_t> input;
    std::optional<size_t> last_step;
    bool kept = false;
  };

  Stream* stream_ = nullptr;
  std::vector<Step> steps_;
  std::vector<size_t> segment_ends_;
  std::vector<Slot> slots_;
  size_t families_ = 0;
  int64_t peak_bytes_ = 0;
  int64_t host_bytes_ = 0;
  double seconds_ = 0;
};

}  // namespace keel::runtime
