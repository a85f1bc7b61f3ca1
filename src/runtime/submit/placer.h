// Keeps the blocks that work needs on the device, within the limit. The packer finds them holes,
// and where it cannot, blocks move to the host and back.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "memory/host_copy.h"
#include "memory/packer.h"
#include "runtime/submit/encoder.h"

namespace keel::runtime {

// Blocks' contents on the host, by key. A copy never changes once it is complete.
using HostCopies = std::unordered_map<uint64_t, std::shared_ptr<memory::HostCopy>>;

// The driver or the host has no memory for an entry. All that came before it is intact.
class NoRoom : public OutOfMemory {
  using OutOfMemory::OutOfMemory;
};

class Placer final : memory::SlabSource {
 public:
  // KEEL_SPILL=1 lets live tensors grow to this many times the limit.
  static constexpr int64_t kSpillFactor = 16;

  // `contents` start off the device, and come to it as they are needed.
  Placer(const gpu::Device& device, const Settings& settings, Meter& meter, Encoder& encoder,
         Submitter& submitter, HostCopies contents);
  Placer(const Placer&) = delete;
  Placer& operator=(const Placer&) = delete;
  ~Placer();

  void set_limit(int64_t bytes) { limit_ = bytes; }

  // Where each of the entry's accesses is, until the next call. Throws NoRoom.
  std::span<const gpu::Location> locate(const Entry& entry);
  void release(const memory::Block& block);
  // Call it when the encoder has been flushed: places held back from reuse are then free.
  void recycle();

  // Gives back every slab that can be emptied, and whatever else exceeds the limit.
  void shrink();
  // Starts copying a block out; the copy is complete after Submitter::drain().
  void copy_out(uint64_t key, const memory::HostCopy& copy);
  // Null unless the block is off the device.
  std::shared_ptr<memory::HostCopy> off_device(uint64_t key) const;

  int64_t live_bytes() const { return heap_.placed_bytes() - held_back_bytes_; }
  Holding holding() const;

 private:
  memory::Heap::Placement* try_place(const memory::Block& block);
  void make_room(int64_t bytes, const Entry& entry, bool tight);

  int64_t largest_slab(int64_t block_bytes) override;
  std::optional<std::unique_ptr<gpu::Buffer>> take_slab(int64_t bytes) override;
  void move(std::span<const memory::Move> moves) override;
  bool evict(memory::Heap::SlabId slab) override;
  void release_slab(int64_t bytes) override;

  bool evict_cold_blocks(int64_t bytes, const Entry* keep);
  bool evict_slab();
  void move_to_host(const std::vector<memory::Heap::Placement>& blocks);

  const gpu::Device& device_;
  const Settings& settings_;
  Meter& meter_;
  Encoder& encoder_;
  Submitter& submitter_;
  int64_t limit_ = 0;
  memory::Heap heap_;
  memory::Packer packer_{heap_, *this};
  HostCopies off_device_;
  std::vector<uint64_t> held_back_;
  int64_t held_back_bytes_ = 0;
  std::vector<gpu::Location> locations_;
};

// Where copies go that do not fit the host's memory.
std::string folder_for_copies(const Settings& settings);

}  // namespace keel::runtime
