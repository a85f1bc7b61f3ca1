#include "aten/device/allocation_sites.h"

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/devices.h"

namespace keel::aten {
namespace {

// Time is counted in allocations, so that no verdict depends on the machine's speed.
using Tick = int64_t;
using Sites = std::map<SourceLine, Tick>;  // when each first allocated

struct LiveBlock {
  const Sites::value_type* site;
  int64_t bytes;
  Tick born;
};

struct Tracker {
  std::mutex mutex;
  Tick now = 0;
  Sites sites;
  std::unordered_map<const void*, LiveBlock> blocks;
};

std::atomic<SourceLine (*)()> locator = nullptr;

Tracker& tracker() {
  static auto* const instance = new Tracker;  // storages may outlive static destructors
  return *instance;
}

// Weights and optimizer state all date from the first third of their line's life, and the current
// step's tensors from the last. A line that has only just begun to allocate proves nothing yet.
bool is_growing(unsigned thirds_with_blocks, Tick first, Tick now) {
  return thirds_with_blocks == 0b111U && 10 * (now - first) >= now;
}

}  // namespace

void track_sites(SourceLine (*locate)()) {
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  all.blocks.clear();
  all.sites.clear();
  all.now = 0;
  locator = locate;
}

bool track_block(const void* data, int64_t bytes) {
  auto* const locate = locator.load(std::memory_order_relaxed);
  if (locate == nullptr || data == nullptr) return false;
  SourceLine source = locate();  // takes the GIL, so the lock must come after
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  const auto site = all.sites.try_emplace(std::move(source), all.now).first;
  all.blocks[data] = {.site = &*site, .bytes = bytes, .born = all.now++};
  return true;
}

void untrack_block(const void* data) {
  if (runtime::in_bad_fork()) return;  // a thread of the parent may have held the lock
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  all.blocks.erase(data);
}

std::vector<SiteUsage> site_usage() {
  struct Tally {
    const SourceLine* source = nullptr;
    int64_t blocks = 0;
    int64_t bytes = 0;
    unsigned thirds = 0;
  };
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  std::map<Tick, Tally> tallies;  // no two sites began at the same tick
  for (const auto& [data, block] : all.blocks) {
    const Tick first = block.site->second;
    Tally& tally = tallies[first];
    tally.source = &block.site->first;
    ++tally.blocks;
    tally.bytes += block.bytes;
    tally.thirds |= 1U << (3 * (block.born - first) / (all.now - first));
  }
  std::vector<SiteUsage> usage;
  usage.reserve(tallies.size());
  for (const auto& [first, tally] : tallies) {
    usage.push_back({.source = *tally.source,
                     .blocks = tally.blocks,
                     .bytes = tally.bytes,
                     .growing = is_growing(tally.thirds, first, all.now)});
  }
  return usage;
}

std::optional<SourceLine> site_of(const void* data) {
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.blocks.find(data);
  if (found == all.blocks.end()) return std::nullopt;
  return found->second.site->first;
}

}  // namespace keel::aten
