#include "runtime/fusion/fuser.h"

#include <xxhash.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/tape/unread.h"
#include "support/overrides.h"

namespace keel::runtime {
namespace {

// A window that comes this often is part of a loop with steady shapes.
constexpr int64_t kRecurrence = 4;
// A plan that grows leaves this part of the limit free, since a heap without holes is slow to pack.
constexpr int64_t kLimitPerMargin = 32;
constexpr int64_t kMaxPlannedEntries = 64 * kKiB;

bool is_dead(const Entry& entry, const Unread& unread) {
  if (const auto* download = std::get_if<Download>(&entry.work)) {
    const std::scoped_lock lock(download->target->mutex);
    return download->target->base == nullptr;
  }
  return std::ranges::all_of(entry.accesses, [&](const Access& access) {
    return !access.writes() || unread.contains(access);
  });
}

}  // namespace

void Fuser::run(Window& window, Room room, codegen::Pipelines& pipelines) {
  if (std::ranges::none_of(window.entries, &Entry::is_map)) return;
  Known& known = look_up(window, room.limit_bytes);
  ++known.sightings;
  Plan fresh;
  if (!known.plan) {
    fresh = fuses_ ? planner_.plan_fused(window, known.sightings >= kRecurrence, room.limit_bytes,
                                         pipelines)
                   : planner_.plan_unfused(window);
  }
  const Plan& plan = known.plan ? *known.plan : fresh;
  // The budget was charged in the tape's order, so that is the one which is sure to fit.
  const int64_t usable = room.limit_bytes - (room.limit_bytes / kLimitPerMargin);
  if (plan.growth > 0 && room.live_bytes + plan.growth > usable) {
    apply(planner_.plan_unfused(window), window);
    return;
  }
  apply(plan, window);
  if (!known.plan && fresh.settled && known.sightings > 1) keep(std::move(fresh), known);
}

Fuser::Known& Fuser::look_up(const Window& window, int64_t limit_bytes) {
  const std::array settings{limit_bytes, overridable("fusion.at_once", 0),
                            overridable("map.workgroup_size", 0),
                            overridable("map.bytes_per_thread", 0)};
  structure_.assign(reinterpret_cast<const char*>(settings.data()), sizeof(settings));
  describe_structure(window, structure_);
  const XXH128_hash_t hash = XXH3_128bits(structure_.data(), structure_.size());
  const Digest digest{hash.low64, hash.high64};
  Known* known = windows_.find(digest);
  return known != nullptr ? *known : windows_.insert(digest, {});
}

void Fuser::keep(Plan plan, Known& known) {
  const auto count = static_cast<int64_t>(plan.entries.size());
  planned_entries_ += count;
  known.plan = {new Plan(std::move(plan)), [this, count](const Plan* kept) {
                  planned_entries_ -= count;
                  delete kept;
                }};
  if (planned_entries_ > kMaxPlannedEntries) windows_.clear();
}

std::vector<Holding> Fuser::holdings() const {
  return {planner_.holding(),
          {"known windows", static_cast<int64_t>(windows_.size()),
           static_cast<int64_t>(windows_.capacity()), false},
          {"entries in plans", planned_entries_, kMaxPlannedEntries, false}};
}

void drop_dead_entries(Window& window) {
  Unread unread(window);
  std::vector<Entry> live;
  for (Entry& entry : std::views::reverse(window.entries)) {
    if (is_dead(entry, unread)) continue;
    unread.pass(entry);
    live.push_back(std::move(entry));
  }
  std::ranges::reverse(live);
  window.entries = std::move(live);
}

}  // namespace keel::runtime
