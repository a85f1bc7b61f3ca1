#include "runtime/placer.h"

#include <algorithm>
#include <utility>

#include "support/host.h"
#include "support/log.h"

namespace keel::runtime {
namespace {

using memory::Heap;

// Reusing a place at once would chain unrelated kernels behind barriers, so small blocks, whose
// kernels are all latency, keep theirs a little longer.
constexpr int64_t kHeldBackBlock = kMiB;
constexpr int64_t kHeldBackTotal = 8 * kMiB;
constexpr int64_t kSmallestSlab = 16 * kMiB;
constexpr uint64_t kEntriesToSettle = 20'000;
constexpr int64_t kHostReserve = 256 * kMiB;

// How far the slabs may exceed the most that was ever live before the heap compacts instead.
int64_t comfortable_bytes(int64_t peak) { return peak + (peak / 12) + (48 * kMiB); }

}  // namespace

std::shared_ptr<memory::HostCopy> make_host_copy(int64_t bytes, bool on_disk,
                                                 const Settings& settings) {
  if (!on_disk || bytes < memory::HostCopy::kLarge) {
    return std::make_shared<memory::HostCopy>(bytes);
  }
  // Not /tmp, which is often memory itself.
  return std::make_shared<memory::HostCopy>(
      bytes, settings.cache_dir.empty() ? "/var/tmp" : settings.cache_dir);
}

Placer::Placer(const gpu::Device& device, Ledger& ledger, Encoder& encoder, Submitter& submitter,
               HostCopies contents)
    : device_(device),
      ledger_(ledger),
      encoder_(encoder),
      submitter_(submitter),
      off_device_(std::move(contents)) {}

Placer::~Placer() { device_.wait_until_idle(); }

std::span<const gpu::Location> Placer::locate(const Entry& entry) {
  ++clock_;
  // Making room moves blocks, and may evict those of this very entry, so it starts over.
  for (size_t attempt = 0;; ++attempt) {
    locations_.clear();
    for (const Access& access : entry.accesses) {
      Heap::Placement* placement = heap_.find(access.block.key());
      if (placement == nullptr) placement = try_place(access.block);
      if (placement == nullptr) break;
      placement->last_use = clock_;
      locations_.push_back(placement->location + access.offset);
    }
    if (locations_.size() == entry.accesses.size()) return locations_;
    const int64_t bytes = entry.accesses[locations_.size()].block.footprint();
    if (attempt > 8 * (entry.accesses.size() + 4)) {
      throw NoRoom("keel: out of memory: the tensors of one operator do not fit in the limit of {}",
                   format_size(ledger_.limit_bytes));
    }
    make_room(bytes, entry, attempt > 2 * entry.accesses.size());
  }
}

Heap::Placement* Placer::try_place(const memory::Block& block) {
  Heap::Placement* placement = heap_.place(block);
  if (placement == nullptr) return nullptr;
  if (const int64_t live = heap_.placed_bytes() - held_back_bytes_; live > peak_placed_) {
    peak_placed_ = live;
    peak_clock_ = clock_;
  }
  if (const auto copy = off_device_.empty() ? nullptr : off_device(block.key())) {
    encoder_.flush();
    submitter_.barrier();
    submitter_.write(placement->location, {copy, copy->data()}, copy->size());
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
  if (ledger_.settings.check_access) encoder_.add_poison(placement->location, bytes);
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

// Each step costs more than the one before it.
void Placer::make_room(int64_t bytes, const Entry& entry, bool tight) {
  const int64_t limit = ledger_.limit_bytes;
  const int64_t live = heap_.placed_bytes() - held_back_bytes_ + bytes;
  const int64_t comfortable = std::min(comfortable_bytes(std::max(peak_placed_, live)), limit);
  const auto room = [&](int64_t bound) {
    return tight ? std::min(bytes, bound - heap_.reserved_bytes()) : bound - heap_.reserved_bytes();
  };
  // A loop that repeats soon has the slabs that suit it. From then on the heap would rather compact
  // than grow, so that changing shapes do not make it creep.
  const bool settling = live > peak_placed_ || clock_ - peak_clock_ < kEntriesToSettle;
  if (settling && grow(bytes, room(comfortable))) return;

  encoder_.flush();
  recycle();
  if (live > limit) evict_cold_blocks(live - limit + (limit / 8), &entry);
  if (compact(bytes)) return;
  // A large slab that holds a little needs only a small one to move that to.
  const int64_t in_the_way = heap_.least_used(bytes).value_or(bytes);
  if (in_the_way < bytes && grow(in_the_way, std::min(in_the_way, room(limit))) && compact(bytes)) {
    return;
  }
  give_back_slabs(comfortable - bytes);
  if (grow(bytes, std::min(std::max(room(comfortable), bytes), room(limit)))) return;

  // What stands in the way now is the limit, or else the driver.
  while (heap_.reserved_bytes() + bytes > limit && evict_slab()) {
  }
  give_back_slabs(0);
  if (grow(bytes, std::min(bytes, room(limit)))) return;
  if (ledger_.settings.spill && evict_cold_blocks(bytes, &entry)) return;
  throw NoRoom(
      "keel: out of memory: the driver has no room for {} more, with {} reserved of a limit of {}. "
      "Another program may be using the device's memory. The queued work is kept, and runs once "
      "there is room: free tensors, use a smaller batch, or set KEEL_SPILL=1.",
      format_size(bytes), format_size(heap_.reserved_bytes()), format_size(limit));
}

bool Placer::grow(int64_t needed, int64_t most) {
  const gpu::Capabilities& can = device_.capabilities();
  constexpr size_t kOtherAllocations = 32;
  if (most < needed || heap_.slab_count() + kOtherAllocations >= can.max_allocations) return false;
  int64_t available = device_.available_bytes();
  if (can.unified_memory) available = std::min(available, available_host_bytes() - kHostReserve);
  if (available < needed) return false;

  // Sizes repeat, so a multiple of this one leaves no awkward end.
  const int64_t usual = std::min({std::clamp(peak_placed_ / 16, kSmallestSlab, kGiB), most,
                                  available, can.max_allocation_bytes});
  const int64_t bytes = std::max(usual / needed, int64_t{1}) * needed;
  std::unique_ptr<gpu::Buffer> buffer;
  try {
    buffer = std::make_unique<gpu::Buffer>(device_.context(), bytes, gpu::MemoryKind::Device);
  } catch (const OutOfMemory&) {
    log(LogLevel::Events, "the driver refused a slab of {}", format_size(bytes));
    return false;
  }
  if (ledger_.settings.check_access) encoder_.add_poison({buffer.get(), 0}, bytes);
  heap_.add_slab(std::move(buffer), bytes);
  ledger_.reserved_bytes.add(bytes);
  ledger_.slabs.add(1);
  log(LogLevel::Events, "added a slab of {}: {} reserved", format_size(bytes),
      format_size(heap_.reserved_bytes()));
  return true;
}

void Placer::run(const std::vector<memory::Move>& moves) {
  if (moves.empty()) return;
  int64_t bytes = 0;
  for (const memory::Move& move : moves) {
    submitter_.move(move.target, move.source, move.bytes);
    bytes += move.bytes;
  }
  ++ledger_.counters.compactions;
  log(LogLevel::Events, "moved {} blocks, {}", moves.size(), format_size(bytes));
}

bool Placer::compact(int64_t bytes) {
  std::vector<memory::Move> moves;
  const bool opened = heap_.open_hole(bytes, moves);
  run(moves);
  return opened;
}

void Placer::give_back_slabs(int64_t down_to) {
  for (const Heap::SlabId slab : heap_.slabs_with_room()) {
    std::vector<memory::Move> moves;
    if (heap_.reserved_bytes() <= down_to) return;
    if (!heap_.vacate(slab, moves)) continue;
    run(moves);
    remove_slab(slab);
  }
}

void Placer::remove_slab(Heap::SlabId slab) {
  // Destroying any buffer while work is queued can lose the device on MoltenVK.
  submitter_.drain();
  const int64_t bytes = heap_.slab_bytes(slab);
  heap_.remove_slab(slab);
  ledger_.reserved_bytes.remove(bytes);
  ledger_.slabs.remove(1);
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
  evict(blocks);
  return count > 0;
}

// Repacks through the host what cannot be repacked on the device.
bool Placer::evict_slab() {
  const std::vector<Heap::SlabId> slabs = heap_.slabs_with_room();
  if (slabs.empty()) return false;
  evict(heap_.placements(slabs.front()));
  remove_slab(slabs.front());
  return true;
}

void Placer::evict(const std::vector<Heap::Placement>& blocks) {
  int64_t bytes = 0;
  for (const Heap::Placement& placement : blocks) bytes += placement.block.bytes;
  const bool on_disk =
      device_.capabilities().unified_memory || available_host_bytes() < (2 * bytes) + kHostReserve;
  HostCopies copies;
  try {
    for (const Heap::Placement& placement : blocks) {
      copies[placement.block.key()] =
          make_host_copy(placement.block.bytes, on_disk, ledger_.settings);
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
  ledger_.counters.spills += static_cast<int64_t>(blocks.size());
  log(LogLevel::Events, "moved {} blocks, {}, to the host", blocks.size(), format_size(bytes));
}

void Placer::shrink() {
  recycle();
  give_back_slabs(0);
  const int64_t excess = heap_.placed_bytes() - ledger_.limit_bytes;
  if (excess > 0 && ledger_.settings.spill) evict_cold_blocks(excess, nullptr);
  while (heap_.reserved_bytes() > ledger_.limit_bytes && evict_slab()) {
  }
  peak_placed_ = heap_.placed_bytes();
}

void Placer::copy_out(uint64_t key, const memory::HostCopy& copy) {
  const auto target = std::make_shared<HostTarget>();
  target->base = copy.data();
  submitter_.read(heap_.find(key)->location, copy.size(), {target});
}

std::shared_ptr<memory::HostCopy> Placer::off_device(uint64_t key) const {
  const auto found = off_device_.find(key);
  return found == off_device_.end() ? nullptr : found->second;
}

Holding Placer::holding() const {
  int64_t bytes = 0;
  for (const auto& [key, copy] : off_device_) bytes += copy->size();
  return {"blocks off the device", bytes,
          ledger_.settings.spill ? ledger_.spill_bytes : ledger_.limit_bytes};
}

}  // namespace keel::runtime
