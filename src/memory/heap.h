// Gives blocks their places in slabs, and plans the moves that undo fragmentation.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "gpu/device.h"
#include "memory/block.h"
#include "support/key_table.h"

namespace keel::memory {

// Moves run in order. The two ranges of one may overlap, and then the target is the lower.
struct Move {
  gpu::Location target;
  gpu::Location source;
  int64_t bytes = 0;
};

class Heap {
 public:
  using SlabId = uint32_t;
  struct Placement {
    Block block;
    gpu::Location location;
    SlabId slab = 0;
    uint64_t last_use = 0;
  };

  SlabId add_slab(std::unique_ptr<gpu::Buffer> buffer, int64_t bytes);
  // The slab must be empty, and the device done with it.
  void remove_slab(SlabId slab);
  // The slabs that have a hole, emptiest first.
  std::vector<SlabId> slabs_with_room() const;
  int64_t slab_bytes(SlabId slab) const { return slabs_.at(slab).bytes; }
  int64_t used_bytes(SlabId slab) const { return slabs_.at(slab).used; }

  // The pointer lasts until a block is placed or released.
  Placement* find(uint64_t key) { return placements_.find(key); }
  // Takes the smallest hole that fits. Null if none does.
  Placement* place(const Block& block);
  void release(uint64_t key);

  // Moves blocks until there is a hole of `bytes`, and says whether there is. Either way the moves
  // that it appends must be carried out.
  bool open_hole(int64_t bytes, std::vector<Move>& moves);
  // Moves a slab's blocks to holes in the others, if they all fit.
  bool vacate(SlabId slab, std::vector<Move>& moves);

  // Those of one slab or of all, in no particular order.
  std::vector<Placement> placements(std::optional<SlabId> slab = std::nullopt) const;
  int64_t reserved_bytes() const { return reserved_; }
  int64_t placed_bytes() const { return placed_; }
  size_t slab_count() const { return slabs_.size(); }

 private:
  struct Slab {
    std::unique_ptr<gpu::Buffer> buffer;
    int64_t bytes = 0;
    int64_t used = 0;
    std::map<int64_t, int64_t> holes;  // where each begins, by where it ends
  };
  struct Hole {
    int64_t bytes;
    SlabId slab;
    int64_t offset;
    auto operator<=>(const Hole&) const = default;
  };

  void occupy(Placement& placement, Hole hole);
  void vacate_range(const Placement& placement);
  // Changes a hole's entry in `holes_`.
  void resize_hole(Hole before, Hole after);
  // Moves blocks out of `slab` until it has `wanted` bytes free, or else moves none.
  bool move_out(SlabId slab, int64_t wanted, std::vector<Move>& moves);
  void slide_down(SlabId slab, int64_t wanted, std::vector<Move>& moves);

  std::map<SlabId, Slab> slabs_;
  std::set<Hole> holes_;
  KeyTable<Placement> placements_;
  SlabId next_slab_ = 0;
  int64_t reserved_ = 0;
  int64_t placed_ = 0;
};

}  // namespace keel::memory
