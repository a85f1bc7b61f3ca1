// Makes the plan for a window: its groups, the results that reach memory, and the kernels.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codegen/pipelines.h"
#include "runtime/fusion/groups.h"
#include "runtime/fusion/lowering.h"
#include "runtime/tape/unread.h"
#include "support/holding.h"
#include "support/lru_cache.h"

namespace keel::runtime {

// Fused and unfused kernels give the same bits. So a group runs in parts until it has proved common
// enough to be worth a kernel, and that kernel has compiled in the background.
class Planner {
 public:
  explicit Planner(gpu::Capabilities device) : device_(std::move(device)) {}

  // `recurs` says that windows of this very structure keep coming.
  Plan plan_fused(Window& window, bool recurs, int64_t limit_bytes, codegen::Pipelines& pipelines);
  Plan plan_unfused(const Window& window);

  Holding holding() const;

 private:
  static constexpr size_t kMostGenerated = 4096;

  struct Generated {
    std::shared_ptr<const codegen::Kernel> kernel;  // made when first needed
    int64_t sightings = 0;
    int64_t last_seen = 0;  // counted in plans
  };
  struct Job {
    const std::vector<Entry>& entries;
    codegen::Pipelines& pipelines;
    bool recurs;
    int64_t limit_bytes;
    Unread unread;
    Plan plan;                   // last first: only what follows says what is read
    std::vector<Entry> outline;  // the accesses of the plan's entries
  };

  static Stage live_links(const Job& job, const Chain& chain, bool may_store,
                          std::vector<const Access*>& read);
  static CarriedStages live_stages(const Job& job, const Group& group, uint32_t carrier);
  static void add(Job& job, PlannedEntry planned);
  bool is_heavy(const PlannedEntry& planned) const;
  bool earns_a_kernel(const Job& job, Generated& generated, bool heavy) const;
  void add_chain(Job& job, const Chain& chain);
  bool add_fused(Job& job, const Stage& stage);
  bool add_carried(Job& job, const Group& group);
  static bool add_if_ready(Job& job, PlannedEntry planned);
  PlannedEntry lower_alone(const std::vector<Entry>& entries, uint32_t map);
  Generated& find_program();
  Generated& find_generated();

  gpu::Capabilities device_;
  LruCache<std::string, Generated> generated_{kMostGenerated};
  codegen::Program program_;
  codegen::Cargo cargo_;
  std::string key_;
  int64_t plans_made_ = 0;
};

}  // namespace keel::runtime
