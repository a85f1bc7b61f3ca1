// The first pass over a window: it replaces maps by dispatches, fusing those that it can.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "runtime/fusion/planner.h"
#include "support/lru_cache.h"

namespace keel::runtime {

// Plans are kept by the window's structure, so a steady step only fills in blocks and scalars.
class Fuser {
 public:
  struct Room {
    int64_t limit_bytes = 0;
    int64_t live_bytes = 0;  // of the blocks that have a place
  };

  // Unless `fuses`, each map becomes a kernel of its own.
  Fuser(gpu::Capabilities device, bool fuses) : fuses_(fuses), planner_(std::move(device)) {}

  // Leaves the window as it was if it throws.
  void run(Window& window, Room room, codegen::Pipelines& pipelines);
  std::vector<Holding> holdings() const;

 private:
  using Digest = std::array<uint64_t, 2>;
  struct DigestHash {
    size_t operator()(const Digest& digest) const { return digest[0]; }
  };
  struct Known {
    int64_t sightings = 0;
    std::shared_ptr<const Plan> plan;  // once it has settled
  };

  Known& look_up(const Window& window, int64_t limit_bytes);
  void keep(Plan plan, Known& known);

  static constexpr size_t kMostWindows = 1024;

  bool fuses_;
  Planner planner_;
  std::string structure_;
  int64_t planned_entries_ = 0;
  LruCache<Digest, Known, DigestHash> windows_{kMostWindows};
};

// Drops every entry whose only effect is on blocks that the window frees unread.
void drop_dead_entries(Window& window);

}  // namespace keel::runtime
