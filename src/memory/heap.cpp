#include "memory/heap.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace keel::memory {

Heap::SlabId Heap::add_slab(std::unique_ptr<gpu::Buffer> buffer, int64_t bytes) {
  const SlabId id = next_slab_++;
  slabs_[id] = {.buffer = std::move(buffer), .bytes = bytes};
  add_hole({bytes, id, 0});
  reserved_ += bytes;
  return id;
}

void Heap::remove_slab(SlabId slab) {
  const int64_t bytes = slab_bytes(slab);
  remove_hole({bytes, slab, 0});
  reserved_ -= bytes;
  slabs_.erase(slab);
}

std::vector<Heap::SlabId> Heap::slabs_with_room() const {
  std::vector<SlabId> ids;
  for (const auto& [id, slab] : slabs_) {
    if (slab.used < slab.bytes) ids.push_back(id);
  }
  std::ranges::stable_sort(ids, {}, [&](SlabId id) {
    const Slab& slab = slabs_.at(id);
    return std::pair(static_cast<double>(slab.used) / static_cast<double>(slab.bytes), slab.bytes);
  });
  return ids;
}

Heap::Placement* Heap::find(uint64_t key) {
  const auto found = placements_.find(key);
  return found == placements_.end() ? nullptr : &found->second;
}

Heap::Placement* Heap::place(const Block& block) {
  const auto hole = holes_.lower_bound({block.footprint(), 0, 0});
  if (hole == holes_.end()) return nullptr;
  Placement& placement = placements_[block.key()] = {.block = block};
  occupy(placement, *hole);
  return &placement;
}

void Heap::release(uint64_t key) {
  const auto found = placements_.find(key);
  if (found == placements_.end()) return;
  vacate_range(found->second);
  placements_.erase(found);
}

void Heap::occupy(Placement& placement, Hole hole) {
  const int64_t bytes = placement.block.footprint();
  remove_hole(hole);
  if (hole.bytes > bytes) add_hole({hole.bytes - bytes, hole.slab, hole.offset + bytes});
  Slab& slab = slabs_.at(hole.slab);
  slab.used += bytes;
  placed_ += bytes;
  placement.slab = hole.slab;
  placement.location = {slab.buffer.get(), hole.offset};
}

void Heap::vacate_range(const Placement& placement) {
  Slab& slab = slabs_.at(placement.slab);
  Hole hole{placement.block.footprint(), placement.slab, placement.location.offset};
  slab.used -= hole.bytes;
  placed_ -= hole.bytes;
  if (const auto after = slab.holes.find(hole.offset + hole.bytes); after != slab.holes.end()) {
    hole.bytes += after->second;
    remove_hole({after->second, hole.slab, after->first});
  }
  if (auto before = slab.holes.lower_bound(hole.offset); before != slab.holes.begin()) {
    const auto [offset, bytes] = *--before;
    if (offset + bytes == hole.offset) {
      remove_hole({bytes, hole.slab, offset});
      hole = {bytes + hole.bytes, hole.slab, offset};
    }
  }
  add_hole(hole);
}

void Heap::add_hole(Hole hole) {
  holes_.insert(hole);
  slabs_.at(hole.slab).holes[hole.offset] = hole.bytes;
}

void Heap::remove_hole(Hole hole) {
  holes_.erase(hole);
  slabs_.at(hole.slab).holes.erase(hole.offset);
}

std::vector<Heap::Placement> Heap::placements(std::optional<SlabId> slab) const {
  std::vector<Placement> found;
  for (const auto& [key, placement] : placements_) {
    if (!slab || placement.slab == *slab) found.push_back(placement);
  }
  return found;
}

bool Heap::move_out(SlabId slab, int64_t wanted, std::vector<Move>& moves) {
  int64_t missing = wanted - (slab_bytes(slab) - slabs_.at(slab).used);
  if (missing <= 0) return true;
  std::vector<Placement> blocks = placements(slab);
  std::ranges::sort(blocks, std::greater(), [](const Placement& placement) {
    return std::pair(placement.block.bytes, placement.location.offset);
  });

  // Try it on a copy of the other slabs' holes first.
  std::set<Hole> holes = holes_;
  std::erase_if(holes, [&](const Hole& hole) { return hole.slab == slab; });
  std::vector<std::pair<uint64_t, Hole>> plan;
  for (const Placement& placement : blocks) {
    const int64_t bytes = placement.block.footprint();
    const auto found = holes.lower_bound({bytes, 0, 0});
    if (missing <= 0 || found == holes.end()) continue;
    const Hole hole = holes.extract(found).value();
    if (hole.bytes > bytes) holes.insert({hole.bytes - bytes, hole.slab, hole.offset + bytes});
    plan.emplace_back(placement.block.key(), hole);
    missing -= bytes;
  }
  if (missing > 0) return false;

  for (const auto& [key, hole] : plan) {
    Placement& placement = placements_.at(key);
    const gpu::Location source = placement.location;
    vacate_range(placement);
    occupy(placement, hole);
    moves.push_back({placement.location, source, placement.block.footprint()});
  }
  return true;
}

void Heap::slide_down(SlabId slab, int64_t wanted, std::vector<Move>& moves) {
  std::vector<Placement> blocks = placements(slab);
  std::ranges::sort(blocks, {}, [](const Placement& block) { return block.location.offset; });
  const auto& holes = slabs_.at(slab).holes;
  for (const Placement& block : blocks) {
    if (holes_.rbegin()->bytes >= wanted) return;
    if (holes.begin()->first > block.location.offset) continue;
    Placement& placement = placements_.at(block.block.key());
    vacate_range(placement);
    occupy(placement, {holes.begin()->second, slab, holes.begin()->first});
    moves.push_back({placement.location, block.location, block.block.footprint()});
  }
}

bool Heap::open_hole(int64_t bytes, std::vector<Move>& moves) {
  if (reserved_ - placed_ < bytes) return false;
  std::vector<SlabId> candidates = slabs_with_room();
  std::erase_if(candidates, [&](SlabId id) { return slab_bytes(id) < bytes; });
  std::ranges::stable_sort(candidates, {}, [&](SlabId id) { return slabs_.at(id).used; });
  for (const SlabId slab : candidates) {
    if (!move_out(slab, bytes, moves)) continue;
    slide_down(slab, bytes, moves);
    return true;
  }
  return false;
}

bool Heap::vacate(SlabId slab, std::vector<Move>& moves) {
  return move_out(slab, slab_bytes(slab), moves);
}

}  // namespace keel::memory
