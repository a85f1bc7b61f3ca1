#include "memory/packer.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "support/arithmetic.h"

namespace keel::memory {
namespace {

// The promise is a tenth over the peak. The fixed part spares small jobs all compaction.
constexpr int64_t kPeakPerSlack = 12;
constexpr int64_t kFixedSlack = 48 * kMiB;
// Random shapes keep setting records by smaller margins than this, as a rare one runs unfused.
constexpr int64_t kPeakPerMargin = 32;
// Slabs are few, since drivers count them, yet small enough that the last one wastes little.
constexpr int64_t kSlabsInPeak = 16;
constexpr int64_t kSmallestSlab = 16 * kMiB;
constexpr int64_t kLargestSlab = kGiB;

}  // namespace

void Packer::note_live(int64_t bytes) {
  peak_ = std::max(peak_, bytes);
  if (peak_ <= record_ + (record_ / kPeakPerMargin) && bytes <= heap_.reserved_bytes()) return;
  record_ = peak_;
  record_at_ = clock_;
}

int64_t Packer::allowance() const { return peak_ + (peak_ / kPeakPerSlack) + kFixedSlack; }

int64_t Packer::ceiling(int64_t limit) const {
  return std::min(is_settled() ? heap_.reserved_bytes() : allowance(), limit);
}

bool Packer::grow(int64_t bytes, int64_t limit) {
  const int64_t room = ceiling(limit) - heap_.reserved_bytes();
  return room >= bytes &&
         add_slab_of_at_least(usual_slab(bytes, room), slab_to_margin(room), limit);
}

int64_t Packer::usual_slab(int64_t bytes, int64_t room) {
  const int64_t most = std::min({std::clamp(peak_ / kSlabsInPeak, kSmallestSlab, kLargestSlab),
                                 room, source_.largest_slab(bytes)});
  // Sizes repeat, so a multiple of this one leaves no awkward end.
  return std::max(most / bytes, int64_t{1}) * bytes;
}

// A modest heap takes room for records within the margin, and so need not grow for them.
int64_t Packer::slab_to_margin(int64_t room) const {
  const int64_t margin = peak_ / kPeakPerMargin / kSmallestSlab * kSmallestSlab;
  if (margin > kFixedSlack) return 0;
  const int64_t bytes = std::min(peak_ + margin - heap_.reserved_bytes(), room);
  return bytes / kBlockAlignment * kBlockAlignment;
}

bool Packer::add_slab_of_at_least(int64_t least, int64_t wanted, int64_t limit) {
  return (wanted > least && add_slab(wanted, limit)) || add_slab(least, limit);
}

bool Packer::repack(int64_t bytes, int64_t limit) {
  if (compact(bytes, limit)) return true;
  // A slab that is large enough may hold a little that has nowhere else to go.
  int64_t in_the_way = bytes;
  for (const Heap::SlabId slab : heap_.slabs_with_room()) {
    if (heap_.slab_bytes(slab) >= bytes) in_the_way = std::min(in_the_way, heap_.used_bytes(slab));
  }
  return (add_slab(in_the_way, ceiling(limit)) && compact(bytes, 0)) || exchange(bytes, limit);
}

bool Packer::compact(int64_t bytes, int64_t limit) {
  std::vector<Move> moves;
  const bool opened = heap_.open_hole(bytes, moves);
  source_.move(moves);
  // A loop would put the same blocks in the way again, unless they have a place that fits better.
  int64_t moved = 0;
  for (const Move& move : moves) {
    if (move.target.buffer != move.source.buffer) moved += move.bytes;
  }
  if (moved > 0) add_slab(std::max(moved, kSmallestSlab), ceiling(limit));
  return opened;
}

bool Packer::exchange(int64_t bytes, int64_t limit) {
  const int64_t total = std::min(heap_.reserved_bytes(), limit);
  const int64_t evicted = shed_slabs(ceiling(limit) - bytes);
  const int64_t kept = heap_.reserved_bytes();
  const int64_t wanted = std::max(total - kept, evicted + bytes);
  return add_slab_of_at_least(bytes, std::min({wanted, source_.largest_slab(bytes), limit - kept}),
                              limit);
}

int64_t Packer::shed_slabs(int64_t most) {
  for (const Heap::SlabId slab : heap_.slabs_with_room()) {
    if (heap_.reserved_bytes() > most) give_back(slab);
  }
  // An evicted block comes back, so only its slab's holes are gained.
  int64_t evicted = 0;
  for (const Heap::SlabId slab : heap_.slabs_with_room()) {
    const int64_t used = heap_.used_bytes(slab);
    if (heap_.reserved_bytes() + evicted <= most || !source_.evict(slab)) break;
    evicted += used;
    remove_slab(slab);
  }
  return evicted;
}

bool Packer::give_back(Heap::SlabId slab) {
  std::vector<Move> moves;
  if (!heap_.vacate(slab, moves)) return false;
  source_.move(moves);
  remove_slab(slab);
  return true;
}

bool Packer::add_slab(int64_t bytes, int64_t limit) {
  if (bytes <= 0 || heap_.reserved_bytes() + bytes > limit || bytes > source_.largest_slab(bytes)) {
    return false;
  }
  std::optional<std::unique_ptr<gpu::Buffer>> buffer = source_.take_slab(bytes);
  if (!buffer) return false;
  heap_.add_slab(*std::move(buffer), bytes);
  return true;
}

void Packer::remove_slab(Heap::SlabId slab) {
  source_.release_slab(heap_.slab_bytes(slab));
  heap_.remove_slab(slab);
}

void Packer::give_back_spare() {
  for (const Heap::SlabId slab : heap_.slabs_with_room()) give_back(slab);
}

void Packer::forget_peak() {
  peak_ = record_ = heap_.placed_bytes();
  record_at_ = clock_;
}

}  // namespace keel::memory
