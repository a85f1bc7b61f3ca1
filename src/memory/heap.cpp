#include "memory/heap.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace keel::memory {

Heap::SlabId Heap::add_slab(std::unique_ptr<gpu::Buffer> buffer, int64_t bytes) {
  const SlabId id = next_slab_++;
  slabs_[id] = {.buffer = std::move(buffer), .bytes = bytes, .holes = {{bytes, 0}}};
  holes_.insert({bytes, id, 0});
  reserved_ += bytes;
  return id;
}

void Heap::remove_slab(SlabId slab) {
  const int64_t bytes = slab_bytes(slab);
  holes_.erase({bytes, slab, 0});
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

Heap::Placement* Heap::place(const Block& block) {
  const auto hole = holes_.lower_bound({block.footprint(), 0, 0});
  if (hole == holes_.end()) return nullptr;
  Placement& placement = placements_.add(block.key(), {.block = block}).first;
  occupy(placement, *hole);
  return &placement;
}

void Heap::release(uint64_t key) {
  const Placement* placement = find(key);
  if (placement == nullptr) return;
  vacate_range(*placement);
  placements_.erase(key);
}

void Heap::occupy(Placement& placement, Hole hole) {
  const int64_t bytes = placement.block.footprint();
  Slab& slab = slabs_.at(hole.slab);
  const auto found = slab.holes.find(hole.offset + hole.bytes);
  if (hole.bytes > bytes) {
    found->second += bytes;
    resize_hole(hole, {hole.bytes - bytes, hole.slab, hole.offset + bytes});
  } else {
    slab.holes.erase(found);
    holes_.erase(holes_.find(hole));
  }
  slab.used += bytes;
  placed_ += bytes;
  placement.slab = hole.slab;
  placement.location = {slab.buffer.get(), hole.offset};
}

void Heap::vacate_range(const Placement& placement) {
  const int64_t bytes = placement.block.footprint();
  const SlabId id = placement.slab;
  Slab& slab = slabs_.at(id);
  slab.used -= bytes;
  placed_ -= bytes;
  int64_t begin = placement.location.offset;
  const int64_t end = begin + bytes;
  auto next = slab.holes.lower_bound(begin);
  if (next != slab.holes.end() && next->first == begin) {
    holes_.erase(holes_.find({begin - next->second, id, next->second}));
    begin = next->second;
    next = slab.holes.erase(next);
  }
  if (next != slab.holes.end() && next->second == end) {
    resize_hole({next->first - end, id, end}, {next->first - begin, id, begin});
    next->second = begin;
  } else {
    slab.holes.emplace_hint(next, end, begin);
    holes_.insert({end - begin, id, begin});
  }
}

void Heap::resize_hole(Hole before, Hole after) {
  auto node = holes_.extract(before);
  node.value() = after;
  holes_.insert(std::move(node));
}

std::vector<Heap::Placement> Heap::placements(std::optional<SlabId> slab) const {
  std::vector<Placement> found;
  for (const auto& [key, placement] : placements_.rows()) {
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
    Placement& placement = *find(key);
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
    if (holes.begin()->second > block.location.offset) continue;
    Placement& placement = *find(block.block.key());
    vacate_range(placement);
    const auto [end, begin] = *holes.begin();
    occupy(placement, {end - begin, slab, begin});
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
