// Decides which slabs the heap has, so that every block finds a hole and the total stays flat.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "memory/heap.h"

namespace keel::memory {

// What a packer needs of a device.
class SlabSource {
 public:
  SlabSource(const SlabSource&) = delete;
  SlabSource& operator=(const SlabSource&) = delete;

  // The largest slab that is likely to be had now, for a block of that size. A slab is made of
  // several of the driver's allocations only if its block needs that.
  virtual int64_t largest_slab(int64_t block_bytes) = 0;
  // No value if the driver refuses.
  virtual std::optional<std::unique_ptr<gpu::Buffer>> take_slab(int64_t bytes) = 0;
  virtual void move(std::span<const Move> moves) = 0;
  // Takes the slab's blocks off the heap until they are next used. False if the host has no room.
  virtual bool evict(Heap::SlabId slab) = 0;
  // An empty slab is about to be destroyed.
  virtual void release_slab(int64_t bytes) = 0;

 protected:
  SlabSource() = default;
  ~SlabSource() = default;
};

// When no hole fits a block:
//  1. Grow, if live memory has lately set a record and the total stays within the allowance: by a
//     slab of the usual size, or up to a small margin over the peak if that is more.
//  2. Compact: move blocks until there is a hole. If 1 allows, grow by what is in the way.
//  3. Exchange: give slabs back, emptiest first, until the block fits in what 1 allows, and take
//  one
//     slab of the same total size. Blocks that find no place meanwhile wait on the host.
// Its clock counts entries, so what it does depends on the tape alone.
class Packer {
 public:
  // Several steps of a large model. By then a loop has the slabs that suit it.
  static constexpr uint64_t kEntriesToSettle = 20'000;

  Packer(Heap& heap, SlabSource& source) : heap_(heap), source_(source) {}

  void tick() { ++clock_; }
  uint64_t clock() const { return clock_; }
  void note_live(int64_t bytes);
  // The most that slabs should total.
  int64_t allowance() const;

  // Each says whether it opened a hole of `bytes`. The first is step 1, and moves nothing.
  bool grow(int64_t bytes, int64_t limit);
  bool repack(int64_t bytes, int64_t limit);
  // Adds a slab of just that size.
  bool add_slab(int64_t bytes, int64_t limit);
  void remove_slab(Heap::SlabId slab);
  // Gives back every slab that can be emptied.
  void give_back_spare();
  void forget_peak();

 private:
  bool is_settled() const { return clock_ - record_at_ >= kEntriesToSettle; }
  int64_t ceiling(int64_t limit) const;
  int64_t usual_slab(int64_t bytes, int64_t room);
  // What brings the total to the margin over the peak, or 0 for a heap that gets no margin.
  int64_t slab_to_margin(int64_t room) const;
  // Adds a slab of `wanted` bytes if that is more than `least` and can be had, or else of `least`.
  bool add_slab_of_at_least(int64_t least, int64_t wanted, int64_t limit);
  bool compact(int64_t bytes, int64_t limit);
  bool exchange(int64_t bytes, int64_t limit);
  // Gives slabs back until those left, and the blocks that are evicted, total at most `most`.
  // Returns the bytes evicted.
  int64_t shed_slabs(int64_t most);
  // Gives a slab back if its blocks find holes elsewhere.
  bool give_back(Heap::SlabId slab);

  Heap& heap_;
  SlabSource& source_;
  uint64_t clock_ = 0;
  int64_t peak_ = 0;
  int64_t record_ = 0;  // the last peak that was more than marginal
  uint64_t record_at_ = 0;
};

}  // namespace keel::memory
