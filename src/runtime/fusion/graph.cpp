#include "runtime/fusion/graph.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>

namespace keel::runtime {
namespace {

// Past this many touches of one block, a write stands for them all. That bounds the search.
constexpr size_t kMaxTouches = 64;

bool covers(const Access& outer, const Access& inner) {
  return outer.offset <= inner.offset && inner.offset + inner.bytes <= outer.offset + outer.bytes;
}

}  // namespace

Graph::Graph(std::span<const Entry> entries) : nodes_(entries.size()) {
  std::unordered_map<uint64_t, History> histories;
  histories.reserve(entries.size());
  for (uint32_t index = 0; index < entries.size(); ++index) {
    nodes_[index].merged_into = index;
    nodes_[index].position = index;
    for (const Access& access : entries[index].accesses) {
      History& history = histories[access.block.key()];
      if (access.writes()) {
        add_write(history, index, access);
      } else {
        add_read(history, index, access);
      }
    }
  }
}

void Graph::connect(uint32_t earlier, uint32_t later) {
  std::vector<uint32_t>& successors = nodes_[earlier].successors;
  if (earlier == later || (!successors.empty() && successors.back() == later)) return;
  successors.push_back(later);
  nodes_[later].predecessors.push_back(earlier);
}

void Graph::add_read(History& history, uint32_t entry, const Access& access) {
  for (const Touch& write : history.writes) {
    if (access.conflicts(write.access)) connect(write.entry, entry);
  }
  if (!history.reads.empty()) {
    const Touch& latest = history.reads.back();
    if (latest.entry != entry && covers(latest.access, access) && covers(access, latest.access)) {
      nodes_[entry].fellow_readers.push_back(latest.entry);
    }
  }
  history.reads.push_back({entry, access});
}

void Graph::add_write(History& history, uint32_t entry, Access access) {
  if (history.writes.size() + history.reads.size() > kMaxTouches) {
    access = {.block = access.block, .bytes = access.block.bytes, .use = Use::Write};
  }
  for (std::vector<Touch>* touches : {&history.writes, &history.reads}) {
    for (const Touch& touch : *touches) {
      if (access.conflicts(touch.access)) connect(touch.entry, entry);
    }
    // Whatever would depend on a covered touch depends on this write, unless it is a sibling.
    if (access.siblings != 0) continue;
    std::erase_if(*touches, [&](const Touch& touch) { return covers(access, touch.access); });
  }
  history.writes.push_back({entry, access});
}

uint32_t Graph::node_of(uint32_t entry) {
  while (nodes_[entry].merged_into != entry) {
    entry = nodes_[entry].merged_into = nodes_[nodes_[entry].merged_into].merged_into;
  }
  return entry;
}

std::vector<uint32_t> Graph::nodes_of(const std::vector<uint32_t>& entries, uint32_t except) {
  std::vector<uint32_t> nodes;
  nodes.reserve(entries.size());
  for (const uint32_t entry : entries) {
    if (const uint32_t node = node_of(entry); node != except) nodes.push_back(node);
  }
  std::ranges::sort(nodes, {}, [&](uint32_t node) { return std::pair(position(node), node); });
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes;
}

std::vector<uint32_t> Graph::predecessors(uint32_t node) {
  std::vector<uint32_t> nodes = nodes_of(nodes_[node].predecessors, node);
  std::ranges::reverse(nodes);
  return nodes;
}

std::vector<uint32_t> Graph::successors(uint32_t node) {
  return nodes_of(nodes_[node].successors, node);
}

std::optional<double> Graph::meet(uint32_t first, uint32_t second, double wish) {
  double low = -std::numeric_limits<double>::infinity();
  double high = -low;
  for (const uint32_t node : {first, second}) {
    for (const uint32_t entry : nodes_[node].predecessors) {
      const uint32_t other = node_of(entry);
      if (other != first && other != second) low = std::max(low, position(other));
    }
    for (const uint32_t entry : nodes_[node].successors) {
      const uint32_t other = node_of(entry);
      if (other != first && other != second) high = std::min(high, position(other));
    }
  }
  const double margin = std::min(high - low, 1.0) / 2;
  if (wish <= low) wish = low + margin;
  if (wish >= high) wish = high - margin;
  return low < wish && wish < high ? std::optional(wish) : std::nullopt;
}

void Graph::merge(uint32_t kept, uint32_t absorbed, double position) {
  nodes_[absorbed].merged_into = kept;
  nodes_[kept].position = position;
  for (const auto list : {&Node::predecessors, &Node::successors}) {
    std::vector<uint32_t>& entries = nodes_[kept].*list;
    std::ranges::copy(std::exchange(nodes_[absorbed].*list, {}), std::back_inserter(entries));
    std::erase_if(entries, [&](uint32_t entry) { return node_of(entry) == kept; });
  }
}

std::vector<uint32_t> Graph::order() {
  std::vector<uint32_t> nodes;
  for (uint32_t entry = 0; entry < nodes_.size(); ++entry) {
    if (nodes_[entry].merged_into == entry) nodes.push_back(entry);
  }
  std::ranges::stable_sort(nodes, {}, [&](uint32_t node) { return position(node); });
  return nodes;
}

}  // namespace keel::runtime
