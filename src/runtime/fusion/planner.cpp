#include "runtime/fusion/planner.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "support/overrides.h"

namespace keel::runtime {
namespace {

// Twice is common in code that runs once, such as a model's initialisation.
constexpr int64_t kSightingsToEarn = 3;
// Work that takes far longer than its launch, so that fusing it saves memory traffic that shows.
constexpr double kHeavySeconds = 50e-6;
// Sightings further apart than this many plans do not add up. Under changing shapes, rare groups
// would otherwise go on earning kernels for ever.
constexpr int64_t kHorizon = 256;
// Light work must come in nearly every plan, as it does in decoding, whose windows never recur
// because the cache grows.
constexpr int64_t kLightSightingsToEarn = 32;
constexpr int64_t kLightHorizon = 2;

bool at_once() { return overridable("fusion.at_once", 0) != 0; }

void add_reads(const Entry& entry, std::vector<const Access*>& read) {
  for (const Access& access : entry.accesses) {
    if (access.reads()) read.push_back(&access);
  }
}

// The most memory that new blocks need at once, less what has been freed by then.
int64_t find_peak(const std::vector<Entry>& entries, const std::vector<memory::Block>& freed) {
  std::unordered_map<uint64_t, std::pair<size_t, int64_t>> last_uses;
  int64_t peak = 0;
  std::vector<int64_t> placed(entries.size() + 1);
  for (size_t i = 0; i < entries.size(); ++i) {
    for (const Access& access : entries[i].accesses) {
      const int64_t bytes = access.block.footprint();
      const bool first = last_uses.insert_or_assign(access.block.key(), std::pair(i, bytes)).second;
      if (first && access.use == Use::Write) placed[i] += bytes;
    }
  }
  for (const memory::Block& block : freed) {
    const auto found = last_uses.find(block.key());
    if (found != last_uses.end()) placed[found->second.first + 1] -= found->second.second;
  }
  int64_t live = 0;
  for (const int64_t bytes : placed) peak = std::max(peak, live += bytes);
  return peak;
}

}  // namespace

Plan Planner::plan_unfused(const Window& window) {
  Plan plan;
  for (uint32_t index = 0; index < window.entries.size(); ++index) {
    plan.entries.push_back(window.entries[index].is_map() ? lower_alone(window.entries, index)
                                                          : PlannedEntry{.source = index});
  }
  return plan;
}

Plan Planner::plan_fused(Window& window, bool recurs, int64_t limit_bytes,
                         codegen::Pipelines& pipelines) {
  ++plans_made_;
  const std::vector<Group> groups = find_groups(window.entries);
  Job job{window.entries, pipelines, recurs, limit_bytes, Unread(window)};
  for (const Group& group : std::views::reverse(groups)) {
    if (add_carried(job, group)) continue;
    add_chain(job, group.sweep);
    add_chain(job, group.after);
    if (group.carrier) add(job, {.source = *group.carrier});
    add_chain(job, group.before);
  }
  std::ranges::reverse(job.plan.entries);
  std::ranges::reverse(job.outline);
  const int64_t peak = find_peak(job.outline, window.freed);
  if (peak > find_peak(window.entries, window.freed)) job.plan.growth = peak;
  return std::move(job.plan);
}

// Drops the links whose results nobody reads, and says which of the rest reach memory. `read` is
// what later stages of the same kernel read, and gains what this one does.
Stage Planner::live_links(const Job& job, const Chain& chain, bool may_store,
                          std::vector<const Access*>& read) {
  Stage stage{.space = chain.space};
  for (const uint32_t member : std::views::reverse(chain.members)) {
    const Access& result = job.entries[member].accesses[0];
    const bool stored = may_store && !job.unread.contains(result);
    if (stored ||
        std::ranges::any_of(read, [&](const Access* a) { return a->conflicts(result); })) {
      stage.links.push_back({member, stored});
      add_reads(job.entries[member], read);
    }
  }
  std::ranges::reverse(stage.links);
  return stage;
}

CarriedStages Planner::live_stages(const Job& job, const Group& group, uint32_t carrier) {
  const Entry& entry = job.entries[carrier];
  const Dispatch& dispatch = get<Dispatch>(entry.work);
  CarriedStages stages{.carrier = carrier};
  std::vector<const Access*> read;
  stages.sweep = live_links(job, group.sweep, true, read);
  const std::vector<Link> again = live_links(job, group.before, false, read).links;
  stages.sweep.links.insert(stages.sweep.links.begin(), again.begin(), again.end());
  stages.after = live_links(job, group.after, true, read);
  if (dispatch.output) {
    stages.stores_output = !job.unread.contains(entry.accesses[dispatch.output->access]);
  }
  read.clear();
  add_reads(entry, read);
  stages.before = live_links(job, group.before, true, read);
  return stages;
}

void Planner::add_chain(Job& job, const Chain& chain) {
  std::vector<const Access*> read;
  const Stage stage = live_links(job, chain, true, read);
  if (stage.links.size() > 1 && add_fused(job, stage)) return;
  for (const Link& link : std::views::reverse(stage.links)) {
    add(job, lower_alone(job.entries, link.entry));
  }
}

bool Planner::add_fused(Job& job, const Stage& stage) {
  PlannedEntry planned = lower(job.entries, stage, device_, program_);
  Generated& generated = find_program();
  if (!generated.kernel && earns_a_kernel(job, generated, true)) {
    generated.kernel = std::make_shared<codegen::Kernel>(program_.generate());
  }
  planned.kernel = generated.kernel;
  return add_if_ready(job, std::move(planned));
}

bool Planner::add_carried(Job& job, const Group& group) {
  if (!group.carrier || (group.before.empty() && group.after.empty() && group.sweep.empty())) {
    return false;
  }
  const CarriedStages stages = live_stages(job, group, *group.carrier);
  std::optional<PlannedEntry> planned = lower(job.entries, stages, device_, cargo_);
  if (!planned || (!planned->replaces_input && !planned->replaces_output)) return false;
  const codegen::Kernel& carrier = *get<Dispatch>(job.entries[*group.carrier].work).kernel;
  cargo_.write_key(carrier, key_);
  Generated& generated = find_generated();
  // A carrier has many variants, so a light pairing must be far more common.
  if (!generated.kernel && earns_a_kernel(job, generated, is_heavy(*planned))) {
    generated.kernel = std::make_shared<codegen::Kernel>(cargo_.generate(carrier));
  }
  planned->kernel = generated.kernel;
  return add_if_ready(job, *std::move(planned));
}

bool Planner::is_heavy(const PlannedEntry& planned) const {
  return !device_.software && planned.seconds > kHeavySeconds;
}

// A group earns its kernel when it has been seen often enough lately, or its whole window recurs.
bool Planner::earns_a_kernel(const Job& job, Generated& generated, bool heavy) const {
  const int64_t gap = plans_made_ - std::exchange(generated.last_seen, plans_made_);
  if (gap > (heavy ? kHorizon : kLightHorizon)) generated.sightings = 0;
  return job.recurs || at_once() ||
         ++generated.sightings >= (heavy ? kSightingsToEarn : kLightSightingsToEarn);
}

bool Planner::add_if_ready(Job& job, PlannedEntry planned) {
  const Entry entry = planned.make(job.entries);
  // All of a kernel's tensors must be on the device at once, which the unfused ones need not be.
  int64_t bytes = 0;
  for (const Access& access : entry.accesses) bytes += access.block.footprint();
  if (bytes > job.limit_bytes) return false;
  const Dispatch& dispatch = get<Dispatch>(entry.work);
  if (!planned.kernel ||
      (!job.pipelines.prepare(job.pipelines.alone(dispatch.kernel, dispatch.arguments.size()),
                              codegen::Urgency::Speculative) &&
       !at_once())) {
    job.plan.settled = false;
    return false;
  }
  add(job, std::move(planned));
  return true;
}

void Planner::add(Job& job, PlannedEntry planned) {
  Entry& outline = job.outline.emplace_back();
  outline.accesses =
      planned.kernel ? planned.accesses(job.entries, 0) : job.entries[planned.source].accesses;
  job.unread.pass(outline);
  job.plan.entries.push_back(std::move(planned));
}

PlannedEntry Planner::lower_alone(const std::vector<Entry>& entries, uint32_t map) {
  PlannedEntry planned =
      lower(entries, Stage{{{map}}, sizes_of(get<Map>(entries[map].work))}, device_, program_);
  Generated& generated = find_program();
  if (!generated.kernel) generated.kernel = std::make_shared<codegen::Kernel>(program_.generate());
  planned.kernel = generated.kernel;
  return planned;
}

Planner::Generated& Planner::find_program() {
  key_.clear();
  program_.append_key(key_);
  return find_generated();
}

Planner::Generated& Planner::find_generated() {
  Generated* generated = generated_.find(key_);
  return generated != nullptr ? *generated : generated_.insert(key_, {});
}

Holding Planner::holding() const {
  return {"generated kernels", static_cast<int64_t>(generated_.size()),
          static_cast<int64_t>(generated_.capacity()), false};
}

}  // namespace keel::runtime
