#include "aten/device/allocation_sites.h"

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "runtime/devices.h"

namespace keel::aten {
namespace {

using Sites = std::map<SourceLine, Growth>;

struct LiveBlock {
  Sites::value_type* site;
  int64_t bytes;
  Moment born;
};

struct Tracker {
  std::mutex mutex;
  Moment now;
  Sites sites;
  std::unordered_map<const void*, LiveBlock> blocks;
};

std::atomic<SourceLine (*)()> locator = nullptr;

Tracker& tracker() {
  static auto* const instance = new Tracker;  // storages may outlive static destructors
  return *instance;
}

}  // namespace

void track_sites(SourceLine (*locate)()) {
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  all.blocks.clear();
  all.sites.clear();
  all.now = {};
  locator = locate;
}

void count_step() {
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  ++all.now.step;
}

bool track_block(const void* data, int64_t bytes) {
  auto* const locate = locator.load(std::memory_order_relaxed);
  if (locate == nullptr || data == nullptr) return false;
  SourceLine source = locate();  // takes the GIL, so the lock must come after
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  const auto site = all.sites.try_emplace(std::move(source), all.now).first;
  site->second.add(bytes, all.now.tick);
  all.blocks[data] = {.site = &*site, .bytes = bytes, .born = all.now};
  ++all.now.tick;
  return true;
}

void untrack_block(const void* data) {
  if (runtime::in_bad_fork()) return;  // a thread of the parent may have held the lock
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  const auto node = all.blocks.extract(data);
  if (node.empty()) return;  // tracking has begun anew
  const LiveBlock& block = node.mapped();
  block.site->second.remove(block.bytes, block.born.tick, all.now.tick);
}

std::vector<SiteUsage> site_usage() {
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  std::unordered_map<const Sites::value_type*, std::vector<Moment>> births_by_site;
  for (const auto& [data, block] : all.blocks) births_by_site[block.site].push_back(block.born);
  std::vector<SiteUsage> usage;
  usage.reserve(births_by_site.size());
  for (const Sites::value_type& site : all.sites) {
    const auto found = births_by_site.find(&site);
    if (found == births_by_site.end()) continue;
    const auto& [source, growth] = site;
    std::vector<Moment>& births = found->second;
    const int64_t blocks = std::ssize(births);
    const std::optional<Tick> since = growth.piling_since(std::move(births), all.now);
    usage.push_back(
        {.source = source,
         .blocks = blocks,
         .bytes = growth.bytes(),
         .piling = since ? std::optional(std::pair(*since, all.now.tick)) : std::nullopt,
         .swells = growth.swells(all.now.tick)});
  }
  return usage;
}

std::optional<TrackedBlock> find_tracked(const void* data) {
  Tracker& all = tracker();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.blocks.find(data);
  if (found == all.blocks.end()) return std::nullopt;
  const LiveBlock& block = found->second;
  return TrackedBlock{block.site->first, block.bytes, block.born.tick};
}

}  // namespace keel::aten
