#include "runtime/submit/placer.h"

#include <algorithm>
#include <utility>

#include "support/log.h"
#include "support/os/system.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

using memory::Heap;

// Reusing a place at once would chain unrelated kernels behind barriers, so small blocks, whose
// kernels are all latency, keep theirs a little longer.
constexpr int64_t kHeldBackBlock = kMiB;
constexpr int64_t kHeldBackTotal = 8 * kMiB;
// What the rest of the machine must be left with.
constexpr int64_t kHostReserve = 256 * kMiB;
// Of those that a driver allows, for staging and the like.
constexpr size_t kOtherAllocations = 32;
// Spilling frees this part of the limit more than it must, so that the next blocks find room too.
constexpr int64_t kLimitPerHeadroom = 8;

}  // namespace

std::string folder_for_copies(const Settings& settings) {
  // Not /tmp, which is often memory itself.
  return settings.cache_dir.empty() ? "/var/tmp" : settings.cache_dir;
}

Placer::Placer(const gpu::Device& device, const Settings& settings, Meter& meter, Encoder& encoder,
               Submitter& submitter, HostCopies contents)
    : device_(device),
      settings_(settings),
      meter_(meter),
      encoder_(encoder),
      submitter_(submitter),
      off_device_(std::move(contents)) {}

Placer::~Placer() { device_.wait_until_idle(); }

std::span<const gpu::Location> Placer::locate(const Entry& entry) {
  packer_.tick();
  // Making room moves blocks, and may evict those of this very entry, so it starts over.
  for (size_t attempt = 0;; ++attempt) {
    locations_.clear();
    for (const Access& access : entry.accesses) {
      Heap::Placement* placement = heap_.find(access.block.key());
      if (placement == nullptr) placement = try_place(access.block);
      if (placement == nullptr) break;
      placement->last_use = packer_.clock();
      locations_.push_back(placement->location + access.offset);
    }
    if (locations_.size() == entry.accesses.size()) return locations_;
    const int64_t bytes = entry.accesses[locations_.size()].block.footprint();
    if (attempt > 8 * (entry.accesses.size() + 4)) {
      throw NoRoom("keel: out of memory: the tensors of one operator do not fit in the limit of {}",
                   format_size(limit_));
    }
    make_room(bytes, entry, attempt > 2 * entry.accesses.size());
  }
}

Heap::Placement* Placer::try_place(const memory::Block& block) {
  Heap::Placement* placement = heap_.place(block);
  if (placement == nullptr) return nullptr;
  packer_.note_live(live_bytes());
  if (const auto copy = off_device_.empty() ? nullptr : off_device(block.key())) {
    encoder_.flush();
    submitter_.barrier();
    int64_t done = 0;
    for (const memory::HostCopy::Piece& piece : memory::HostCopy::pieces_of(copy)) {
      submitter_.write(placement->location + done, {piece.data}, piece.bytes);
      done += piece.bytes;
    }
    submitter_.barrier();
    if (copy->on_disk()) submitter_.submit();
    copy->page_out();
    off_device_.erase(block.key());
  }
  return placement;
}

void Placer::release(const memory::Block& block) {
  const Heap::Placement* placement = heap_.find(block.key());
  if (placement == nullptr) {
    off_device_.erase(block.key());
    return;
  }
  const int64_t bytes = block.footprint();
  if (settings_.check_access) encoder_.add_poison(placement->location, bytes);
  if (bytes <= kHeldBackBlock && held_back_bytes_ + bytes <= kHeldBackTotal) {
    held_back_.push_back(block.key());
    held_back_bytes_ += bytes;
  } else {
    heap_.release(block.key());
  }
}

void Placer::recycle() {
  for (const uint64_t key : held_back_) heap_.release(key);
  held_back_.clear();
  held_back_bytes_ = 0;
}

void Placer::make_room(int64_t bytes, const Entry& entry, bool tight) {
  const int64_t live = live_bytes() + bytes;
  packer_.note_live(live);
  if (tight ? packer_.add_slab(bytes, limit_) : packer_.grow(bytes, limit_)) return;

  encoder_.flush();
  recycle();
  if (live > limit_) evict_cold_blocks(live - limit_ + (limit_ / kLimitPerHeadroom), &entry);
  if (packer_.repack(bytes, limit_)) return;

  // What stands in the way now is the limit, or else the driver.
  while (heap_.reserved_bytes() + bytes > limit_ && evict_slab()) {
  }
  packer_.give_back_spare();
  if (packer_.add_slab(bytes, limit_)) return;
  if (settings_.spill && evict_cold_blocks(bytes, &entry)) return;
  throw NoRoom(
      "keel: out of memory: the driver has no room for {} more, with {} reserved of a limit of {}. "
      "Another program may be using the device's memory. The queued work is kept, and runs once "
      "there is room: free tensors, use a smaller batch, or set KEEL_SPILL=1.",
      format_size(bytes), format_size(heap_.reserved_bytes()), format_size(limit_));
}

int64_t Placer::largest_slab(int64_t block_bytes) {
  const gpu::Capabilities& can = device_.capabilities();
  if (heap_.slab_count() + kOtherAllocations >= can.max_allocations) return 0;
  const int64_t in_one_piece = device_.largest_allocation();
  const int64_t largest = block_bytes > in_one_piece ? can.max_allocation_bytes : in_one_piece;
  return std::min(device_.budget().possible, largest) / memory::kBlockAlignment *
         memory::kBlockAlignment;
}

std::optional<std::unique_ptr<gpu::Buffer>> Placer::take_slab(int64_t bytes) {
  std::unique_ptr<gpu::Buffer> buffer;
  try {
    buffer = std::make_unique<gpu::Buffer>(device_.context(), bytes, gpu::MemoryKind::Device);
  } catch (const OutOfMemory&) {
    log(LogLevel::Events, "the driver refused a slab of {}", format_size(bytes));
    return std::nullopt;
  }
  if (settings_.check_access) {
    encoder_.add_poison({buffer.get(), 0}, bytes);
    encoder_.flush();  // before any block moves in
  }
  meter_.reserved_bytes.add(bytes);
  meter_.slabs.add(1);
  log(LogLevel::Events, "added a slab of {}: {} reserved", format_size(bytes),
      format_size(meter_.reserved_bytes.current));
  return buffer;
}

void Placer::move(std::span<const memory::Move> moves) {
  if (moves.empty()) return;
  int64_t bytes = 0;
  for (const memory::Move& move : moves) {
    submitter_.move(move.target, move.source, move.bytes);
    bytes += move.bytes;
  }
  ++meter_.counters.compactions;
  log(LogLevel::Events, "moved {} blocks, {}", moves.size(), format_size(bytes));
}

void Placer::release_slab(int64_t bytes) {
  // Destroying any buffer while work is queued can lose the device on MoltenVK.
  submitter_.drain();
  meter_.reserved_bytes.remove(bytes);
  meter_.slabs.remove(1);
  log(LogLevel::Events, "gave back a slab of {}", format_size(bytes));
}

bool Placer::evict_cold_blocks(int64_t bytes, const Entry* keep) {
  std::vector<Heap::Placement> blocks = heap_.placements();
  std::erase_if(blocks, [&](const Heap::Placement& placement) {
    return keep != nullptr && std::ranges::any_of(keep->accesses, [&](const Access& access) {
             return access.block.key() == placement.block.key();
           });
  });
  std::ranges::sort(blocks, {}, &Heap::Placement::last_use);
  size_t count = 0;
  for (; count < blocks.size() && bytes > 0; ++count) bytes -= blocks[count].block.footprint();
  blocks.resize(count);
  move_to_host(blocks);
  return count > 0;
}

// Repacks through the host what cannot be repacked on the device.
bool Placer::evict_slab() {
  const std::vector<Heap::SlabId> slabs = heap_.slabs_with_room();
  if (slabs.empty()) return false;
  move_to_host(heap_.placements(slabs.front()));
  packer_.remove_slab(slabs.front());
  return true;
}

bool Placer::evict(Heap::SlabId slab) {
  try {
    move_to_host(heap_.placements(slab));
    return true;
  } catch (const NoRoom&) {
    return false;
  }
}

void Placer::move_to_host(const std::vector<Heap::Placement>& blocks) {
  int64_t bytes = 0;
  for (const Heap::Placement& placement : blocks) bytes += placement.block.bytes;
  const bool on_disk =
      device_.capabilities().unified_memory || available_host_bytes() < (2 * bytes) + kHostReserve;
  HostCopies copies;
  try {
    for (const Heap::Placement& placement : blocks) {
      const int64_t size = placement.block.bytes;
      copies[placement.block.key()] =
          on_disk && size >= memory::HostCopy::kLarge
              ? std::make_shared<memory::HostCopy>(size, folder_for_copies(settings_))
              : std::make_shared<memory::HostCopy>(size);
    }
  } catch (const OutOfMemory& error) {
    throw NoRoom("{}", error.what());
  }
  for (const auto& [key, copy] : copies) copy_out(key, *copy);
  submitter_.drain();
  for (const auto& [key, copy] : copies) {
    copy->page_out();
    heap_.release(key);
  }
  off_device_.merge(copies);
  meter_.counters.spills += static_cast<int64_t>(blocks.size());
  log(LogLevel::Events, "moved {} blocks, {}, to the host", blocks.size(), format_size(bytes));
}

void Placer::shrink() {
  recycle();
  packer_.give_back_spare();
  const int64_t excess = heap_.placed_bytes() - limit_;
  if (excess > 0 && settings_.spill) evict_cold_blocks(excess, nullptr);
  while (heap_.reserved_bytes() > limit_ && evict_slab()) {
  }
  packer_.forget_peak();
}

void Placer::copy_out(uint64_t key, const memory::HostCopy& copy) {
  const auto target = std::make_shared<HostTarget>();
  target->base = copy.data();
  submitter_.read(heap_.find(key)->location, copy.size(), {.target = target, .awaited = true});
}

std::shared_ptr<memory::HostCopy> Placer::off_device(uint64_t key) const {
  const auto found = off_device_.find(key);
  return found == off_device_.end() ? nullptr : found->second;
}

Holding Placer::holding() const {
  int64_t bytes = 0;
  for (const auto& [key, copy] : off_device_) bytes += copy->size();
  return {"blocks off the device", bytes, settings_.spill ? kSpillFactor * limit_ : limit_};
}

}  // namespace keel::runtime
