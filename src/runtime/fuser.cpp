#include "runtime/fuser.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "support/tuning.h"

namespace keel::runtime {
namespace {

void note_reads(const Entry& entry, std::unordered_set<uint64_t>& unread) {
  for (const Access& access : entry.accesses) {
    if (access.reads()) unread.erase(access.block.key());
  }
}

bool is_dead(const Entry& entry, const std::unordered_set<uint64_t>& unread) {
  if (const auto* download = std::get_if<Download>(&entry.work)) {
    const std::scoped_lock lock(download->target->mutex);
    return download->target->base == nullptr;
  }
  return std::ranges::all_of(entry.accesses, [&](const Access& access) {
    return !access.writes() || unread.contains(access.block.key());
  });
}

}  // namespace

void Fuser::run(Window& window, Pipelines& pipelines) {
  std::vector<Entry>& entries = window.entries;
  const auto is_map = [](const Entry& entry) { return holds_alternative<Map>(entry.work); };
  if (std::ranges::none_of(entries, is_map)) return;
  if (!ledger_.settings.fuse) {
    for (Entry& entry : entries) {
      if (is_map(entry)) entry = lower_alone(entry);
    }
    return;
  }

  const std::vector<Chain> chains = find_chains(entries);
  unread_.clear();
  for (const memory::Block& block : window.freed) unread_.insert(block.key());
  std::vector<Entry> lowered;  // last first, since only what follows says which results are read
  lowered.reserve(entries.size());
  for (size_t i = entries.size(); i-- > 0;) {
    if (!is_map(entries[i])) {
      note_reads(entries[i], unread_);
      lowered.push_back(std::move(entries[i]));
      continue;
    }
    const std::vector<Link> links = live_links(chains[i], entries);
    if (links.size() < 2 || !emit_fused(links, chains[i].space, pipelines, lowered)) {
      for (size_t k = links.size(); k-- > 0;) lowered.push_back(lower_alone(*links[k].entry));
    }
    for (const Link& link : links) note_reads(*link.entry, unread_);
  }
  std::ranges::reverse(lowered);
  entries = std::move(lowered);
}

std::vector<Link> Fuser::live_links(const Chain& chain, const std::vector<Entry>& entries) const {
  std::vector<Link> links;
  for (size_t i = chain.members.size(); i-- > 0;) {
    const Entry& entry = entries[chain.members[i]];
    const Access& result = entry.accesses[0];
    const bool stored = !unread_.contains(result.block.key());
    const auto reads_result = [&](const Link& later) {
      return std::ranges::any_of(later.entry->accesses, [&](const Access& access) {
        return access.reads() && access.conflicts(result);
      });
    };
    if (stored || std::ranges::any_of(links, reads_result)) links.push_back({&entry, stored});
  }
  std::ranges::reverse(links);
  return links;
}

Fuser::Plan& Fuser::current_plan() {
  program_.write_key(key_);
  Plan* plan = plans_.find(key_);
  return plan != nullptr ? *plan : plans_.insert(key_, {});
}

void Fuser::attach_kernel(Entry& entry, Plan& plan) {
  if (!plan.kernel) plan.kernel = std::make_shared<codegen::Kernel>(program_.generate());
  get<Dispatch>(entry.work).kernel = plan.kernel;
}

Entry Fuser::lower_alone(const Entry& entry) {
  const Link link{&entry};
  Entry lowered = lower({&link, 1}, sizes_of(get<Map>(entry.work)), device_, program_);
  attach_kernel(lowered, current_plan());
  return lowered;
}

bool Fuser::emit_fused(const std::vector<Link>& links, const Extents& space, Pipelines& pipelines,
                       std::vector<Entry>& lowered) {
  constexpr int64_t kSightingsWorthAKernel = 3;
  constexpr double kSecondsWorthAKernel = 50e-6;
  Entry fused = lower(links, space, device_, program_);
  // All of a kernel's tensors must be on the device at once, which the unfused ones need not be.
  int64_t bytes = 0;
  for (const Access& access : fused.accesses) bytes += access.block.footprint();
  if (bytes > ledger_.limit_bytes) return false;
  Plan& plan = current_plan();
  const bool at_once = tuned("fusion.at_once", 0) != 0;
  const bool heavy = !device_.software && fused.seconds > kSecondsWorthAKernel;
  if (++plan.sightings < kSightingsWorthAKernel && !heavy && !at_once) return false;
  attach_kernel(fused, plan);
  const Dispatch& dispatch = get<Dispatch>(fused.work);
  if (!pipelines.prepare(dispatch, pipelines.binding_of(dispatch)) && !at_once) return false;
  lowered.push_back(std::move(fused));
  return true;
}

Holding Fuser::holding() const {
  return {"pointwise plans", static_cast<int64_t>(plans_.size()),
          static_cast<int64_t>(plans_.capacity()), false};
}

void drop_dead_entries(Window& window) {
  std::unordered_set<uint64_t> unread;
  for (const memory::Block& block : window.freed) unread.insert(block.key());
  std::vector<Entry> live;
  for (Entry& entry : std::views::reverse(window.entries)) {
    if (is_dead(entry, unread)) continue;
    note_reads(entry, unread);
    live.push_back(std::move(entry));
  }
  std::ranges::reverse(live);
  window.entries = std::move(live);
}

}  // namespace keel::runtime
