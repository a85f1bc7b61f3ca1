// Keeps the blocks that work needs on the device, within the limit: it grows the heap, compacts it,
// and moves blocks to the host and back.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "memory/allowance.h"
#include "memory/heap.h"
#include "memory/host_copy.h"
#include "runtime/submit/encoder.h"

namespace keel::runtime {

// Blocks' contents on the host, by key. A copy never changes once it is complete.
using HostCopies = std::unordered_map<uint64_t, std::shared_ptr<memory::HostCopy>>;

// The driver or the host has no memory for an entry. All that came before it is intact.
class NoRoom : public OutOfMemory {
  using OutOfMemory::OutOfMemory;
};

class Placer {
 public:
  // `contents` start off the device, and come to it as they are needed.
  Placer(const gpu::Device& device, Ledger& ledger, Encoder& encoder, Submitter& submitter,
         HostCopies contents);
  Placer(const Placer&) = delete;
  Placer& operator=(const Placer&) = delete;
  ~Placer();

  // Where each of the entry's accesses is, until the next call. Throws NoRoom.
  std::span<const gpu::Location> locate(const Entry& entry);
  void release(const memory::Block& block);
  // Call it when the encoder has been flushed: places held back from reuse are then free.
  void end_window();

  // Gives back every slab that can be emptied, and whatever else exceeds the limit.
  void shrink();
  // Starts copying a block out; the copy is complete after Submitter::drain().
  void copy_out(uint64_t key, const memory::HostCopy& copy);
  // Null unless the block is off the device.
  std::shared_ptr<memory::HostCopy> off_device(uint64_t key) const;

  Holding holding() const;

 private:
  memory::Heap::Placement* try_place(const memory::Block& block);
  int64_t live_bytes() const { return heap_.placed_bytes() - held_back_bytes_; }
  void recycle();
  void make_room(int64_t bytes, const Entry& entry, bool tight);
  bool grow(int64_t needed, int64_t most, int64_t kept_for = 0);
  bool compact(int64_t bytes);
  bool shrink_a_slab(int64_t room);
  bool clear_a_slab(int64_t bytes, int64_t room);
  // Unless its blocks fit nowhere else.
  bool give_back(memory::Heap::SlabId slab);
  void give_back_slabs(int64_t down_to);
  void run(const std::vector<memory::Move>& moves);
  void remove_slab(memory::Heap::SlabId slab);
  bool evict_cold_blocks(int64_t bytes, const Entry* keep);
  bool evict_slab();
  void evict(const std::vector<memory::Heap::Placement>& blocks);

  const gpu::Device& device_;
  Ledger& ledger_;
  Encoder& encoder_;
  Submitter& submitter_;
  memory::Heap heap_;
  HostCopies off_device_;
  std::vector<uint64_t> held_back_;
  int64_t held_back_bytes_ = 0;
  std::vector<gpu::Location> locations_;
  memory::Allowance allowance_;
};

// In memory or in a temporary file. Throws OutOfMemory.
std::shared_ptr<memory::HostCopy> make_host_copy(int64_t bytes, bool on_disk,
                                                 const Settings& settings);

}  // namespace keel::runtime
