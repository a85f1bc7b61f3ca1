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
constexpr int64_t kSmallestSlab = 16 * kMiB;
constexpr int64_t kHostReserve = 256 * kMiB;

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
  allowance_.tick();
  // Making room moves blocks, and may evict those of this very entry, so it starts over.
  for (size_t attempt = 0;; ++attempt) {
    locations_.clear();
    for (const Access& access : entry.accesses) {
      Heap::Placement* placement = heap_.find(access.block.key());
      if (placement == nullptr) placement = try_place(access.block);
      if (placement == nullptr) break;
      placement->last_use = allowance_.clock();
      locations_.push_back(placement->location + access.offset);
    }
    if (locations_.size() == entry.accesses.size()) return locations_;
    const int64_t bytes = entry.accesses[locations_.size()].block.footprint();
    if (attempt > 8 * (entry.accesses.size() + 4)) {
      throw NoRoom("keel: out of memory: the tensors of one operator do not fit in the limit of {}",
                   format_size(ledger_.limit_bytes));
    }
    make_room(bytes, entry, attempt > 2 * entry.accesses.size());
    allowance_.note_reserved(heap_.reserved_bytes());
  }
}

Heap::Placement* Placer::try_place(const memory::Block& block) {
  Heap::Placement* placement = heap_.place(block);
  if (placement == nullptr) return nullptr;
  allowance_.note_live(live_bytes());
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

void Placer::end_window() {
  recycle();
  // Where much is free, a slab can go without being missed at once.
  const int64_t usual = std::min(allowance_.usual_bytes(), ledger_.limit_bytes);
  const int64_t borrowed = heap_.reserved_bytes() - usual;
  if (borrowed > 0 && heap_.reserved_bytes() - heap_.placed_bytes() >= 4 * borrowed) {
    give_back_slabs(usual);
    allowance_.note_return(heap_.reserved_bytes());
  }
  // Whole slabs seldom add up to what was borrowed. The difference comes back as a small one, so
  // that the total does not wander.
  const int64_t missing = usual - heap_.reserved_bytes();
  if (missing > 0 && !grow(missing, missing)) allowance_.note_refusal(heap_.reserved_bytes());
}

void Placer::recycle() {
  for (const uint64_t key : held_back_) heap_.release(key);
  held_back_.clear();
  held_back_bytes_ = 0;
}

// Each step costs more than the one before it.
void Placer::make_room(int64_t bytes, const Entry& entry, bool tight) {
  const int64_t limit = ledger_.limit_bytes;
  const int64_t live = live_bytes() + bytes;
  allowance_.note_live(live);
  const int64_t comfortable = std::min(allowance_.comfortable_bytes(), limit);
  const auto room = [&](int64_t bound) {
    return tight ? std::min(bytes, bound - heap_.reserved_bytes()) : bound - heap_.reserved_bytes();
  };
  const int64_t ceiling = std::min(allowance_.ceiling(), limit);
  if (grow(bytes, room(ceiling))) return;

  encoder_.flush();
  recycle();
  if (live > limit) evict_cold_blocks(live - limit + (limit / 8), &entry);
  if (compact(bytes)) return;
  if (clear_a_slab(bytes, room(comfortable))) return;
  give_back_slabs(ceiling - bytes);
  if (grow(bytes, room(ceiling)) || grow(bytes, std::min(bytes, room(comfortable)))) return;
  if (shrink_a_slab(room(comfortable)) && grow(bytes, std::min(bytes, room(comfortable)))) return;
  if (clear_a_slab(bytes, room(limit)) || grow(bytes, std::min(bytes, room(limit)))) return;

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

bool Placer::grow(int64_t needed, int64_t most, int64_t kept_for) {
  const gpu::Capabilities& can = device_.capabilities();
  constexpr size_t kOtherAllocations = 32;
  if (most < needed || heap_.slab_count() + kOtherAllocations >= can.max_allocations) return false;
  const int64_t available = device_.budget().possible;
  if (available < needed) return false;

  // Sizes repeat, so a multiple of this one leaves no awkward end.
  const int64_t usual = std::min({std::clamp(allowance_.peak() / 16, kSmallestSlab, kGiB), most,
                                  available, can.max_allocation_bytes});
  const int64_t bytes = std::max(usual / needed, int64_t{1}) * needed;
  std::unique_ptr<gpu::Buffer> buffer;
  try {
    buffer = std::make_unique<gpu::Buffer>(device_.context(), bytes, gpu::MemoryKind::Device);
  } catch (const OutOfMemory&) {
    log(LogLevel::Events, "the driver refused a slab of {}", format_size(bytes));
    return false;
  }
  if (ledger_.settings.check_access) {
    encoder_.add_poison({buffer.get(), 0}, bytes);
    encoder_.flush();  // before any block moves in
  }
  heap_.add_slab(std::move(buffer), bytes, kept_for);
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
  // A loop would move the same blocks at every step, unless they get slabs of their own.
  if (opened && !moves.empty() && allowance_.note_compaction(bytes)) {
    const int64_t most = std::min(allowance_.promised_bytes(), ledger_.limit_bytes);
    for (const memory::Move& move : moves) {
      if (move.bytes < kHeldBackBlock) continue;
      grow(move.bytes, std::min(move.bytes, most - heap_.reserved_bytes()), move.bytes);
    }
  }
  return opened;
}

// A large slab that holds a little needs only a small one to move that to.
bool Placer::clear_a_slab(int64_t bytes, int64_t room) {
  const int64_t in_the_way = heap_.least_used(bytes).value_or(bytes);
  return in_the_way < bytes && grow(in_the_way, std::min(in_the_way, room)) && compact(bytes);
}

// The slab with the most free room may be too small for the block that needs one. Its contents then
// move to a slab of just their size.
bool Placer::shrink_a_slab(int64_t room) {
  const std::vector<Heap::SlabId> slabs = heap_.slabs_with_room();
  const auto free_bytes = [&](Heap::SlabId id) {
    return heap_.slab_bytes(id) - heap_.used_bytes(id);
  };
  const auto emptiest = std::ranges::max_element(slabs, {}, free_bytes);
  if (emptiest == slabs.end() || free_bytes(*emptiest) < kSmallestSlab) return false;
  const int64_t used = heap_.used_bytes(*emptiest);
  return (used == 0 || grow(used, std::min(used, room))) && give_back(*emptiest);
}

bool Placer::give_back(Heap::SlabId slab) {
  std::vector<memory::Move> moves;
  if (!heap_.vacate(slab, moves)) return false;
  run(moves);
  remove_slab(slab);
  return true;
}

void Placer::give_back_slabs(int64_t down_to) {
  for (const Heap::SlabId slab : heap_.slabs_with_room()) {
    if (heap_.reserved_bytes() <= down_to) return;
    give_back(slab);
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
  allowance_.restart(heap_.placed_bytes(), heap_.reserved_bytes());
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
