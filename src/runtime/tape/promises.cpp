#include "runtime/tape/promises.h"

#include <algorithm>
#include <utility>

namespace keel::runtime {
namespace {

// Enough to add a gradient to each parameter of a large layer, beside the uploads of 1 GiB.
constexpr size_t kMostEntries = 1024;

bool touches(const Entry& entry, const Promise& promise) {
  return std::ranges::any_of(entry.accesses, [&](const Access& access) {
    return promise.blocks.contains(access.block.id);
  });
}

void join(Promise& promise, Entry entry, memory::BlockTable& table) {
  for (const Access& access : entry.accesses) {
    if (promise.blocks.insert(access.block.id).second) table.hold(access.block.id);
  }
  promise.entries.push_back(std::move(entry));
}

}  // namespace

std::shared_ptr<Promise> Promises::in_the_way_of(const Entry& entry) const {
  std::shared_ptr<Promise> first;
  for (const std::shared_ptr<Promise>& promise : promises_) {
    if (!touches(entry, *promise)) continue;
    if (first) return first;
    first = promise;
  }
  return first && entry.is_map() && first->entries.size() < kMostEntries ? nullptr : first;
}

bool Promises::take(Entry& entry, memory::BlockTable& table) {
  const auto found = std::ranges::find_if(
      promises_, [&](const auto& promise) { return touches(entry, *promise); });
  if (found == promises_.end()) return false;
  join(**found, std::move(entry), table);
  return true;
}

void Promises::add(std::shared_future<void> arrival, std::vector<Entry> uploads,
                   memory::BlockTable& table) {
  Promise& promise =
      *promises_.emplace_back(std::make_shared<Promise>(Promise{std::move(arrival)}));
  for (Entry& upload : uploads) join(promise, std::move(upload), table);
}

}  // namespace keel::runtime
