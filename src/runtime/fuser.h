// The first pass over a window: it replaces maps by dispatches, fusing those that it can.
#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "runtime/chains.h"
#include "runtime/ledger.h"
#include "runtime/lowering.h"
#include "runtime/pipelines.h"
#include "runtime/stats.h"
#include "support/lru_cache.h"

namespace keel::runtime {

// Fused and unfused kernels give the same bits. So a chain runs unfused until it has proved common
// enough to be worth a kernel, and that kernel has compiled in the background.
class Fuser {
 public:
  Fuser(gpu::Capabilities device, const Ledger& ledger)
      : device_(std::move(device)), ledger_(ledger) {}

  void run(Window& window, Pipelines& pipelines);
  Holding holding() const;

 private:
  struct Plan {
    std::shared_ptr<const codegen::Kernel> kernel;  // made when first needed
    int64_t sightings = 0;
  };

  // Drops the links whose results nobody reads, and says which of the rest reach memory.
  std::vector<Link> live_links(const Chain& chain, const std::vector<Entry>& entries) const;
  Plan& current_plan();
  void attach_kernel(Entry& entry, Plan& plan);
  Entry lower_alone(const Entry& entry);
  bool emit_fused(const std::vector<Link>& links, const Extents& space, Pipelines& pipelines,
                  std::vector<Entry>& lowered);

  gpu::Capabilities device_;
  const Ledger& ledger_;
  LruCache<std::string, Plan> plans_{4096};
  codegen::Program program_;
  std::string key_;
  std::unordered_set<uint64_t> unread_;  // freed blocks that no later entry reads
};

// Drops every entry whose only effect is on blocks that the window frees unread.
void drop_dead_entries(Window& window);

}  // namespace keel::runtime
