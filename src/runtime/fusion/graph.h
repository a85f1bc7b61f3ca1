// The dependencies among a window's entries, and an order that respects them as entries merge.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/tape/entry.h"

namespace keel::runtime {

// A node is a set of entries that run together, and is named by one of them. Each has a position,
// at first its entry's index, that is greater than those of the nodes it depends on.
class Graph {
 public:
  explicit Graph(std::span<const Entry> entries);

  uint32_t node_of(uint32_t entry);
  double position(uint32_t node) const { return nodes_[node].position; }
  // Both give the nearest first.
  std::vector<uint32_t> predecessors(uint32_t node);
  std::vector<uint32_t> successors(uint32_t node);
  // Earlier entries that read a range which `entry` reads too: the latest for each range.
  const std::vector<uint32_t>& fellow_readers(uint32_t entry) const {
    return nodes_[entry].fellow_readers;
  }

  // The position nearest to `wish` at which both nodes could run, unless another must come between.
  std::optional<double> meet(uint32_t first, uint32_t second, double wish);
  void merge(uint32_t kept, uint32_t absorbed, double position);

  std::vector<uint32_t> order();

 private:
  struct Node {
    uint32_t merged_into = 0;
    double position = 0;
    std::vector<uint32_t> predecessors;  // entries, which may have merged since
    std::vector<uint32_t> successors;
    std::vector<uint32_t> fellow_readers;
  };
  struct Touch {
    uint32_t entry;
    Access access;
  };
  // What later entries may depend on in one block.
  struct History {
    std::vector<Touch> writes;
    std::vector<Touch> reads;
  };

  void connect(uint32_t earlier, uint32_t later);
  void add_read(History& history, uint32_t entry, const Access& access);
  void add_write(History& history, uint32_t entry, Access access);
  std::vector<uint32_t> nodes_of(const std::vector<uint32_t>& entries, uint32_t except);

  std::vector<Node> nodes_;
};

}  // namespace keel::runtime
