// Maps that can run as one kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/fusion/space.h"

namespace keel::runtime {

// Maps that depend on each other only element by element.
struct Chain {
  std::vector<uint32_t> members;  // entries, in tape order
  Extents space;
  size_t accesses = 0;

  Chain() = default;
  Chain(std::span<const Entry> entries, uint32_t map)
      : members{map},
        space(sizes_of(get<Map>(entries[map].work))),
        accesses(entries[map].accesses.size()) {}

  bool empty() const { return members.empty(); }
};

// One tensor of a map.
struct MapTensor {
  const Entry* entry;
  const Map::Value* value;

  const Access& access() const { return entry->accesses[value->access]; }
  Traversal in(const Extents& space) const { return {*entry, *value, space}; }
};

// Calls `test` on the chain's tensors, a map's inputs before its output, until it fails.
template <class Test>
bool all_tensors(std::span<const Entry> entries, const Chain& chain, Test test) {
  for (const uint32_t member : chain.members) {
    const Map& map = get<Map>(entries[member].work);
    for (size_t i = map.values.size(); i-- > 0;) {
      const Map::Value& value = map.values[i];
      if (value.access != Map::Value::kNumber && !test(MapTensor{&entries[member], &value})) {
        return false;
      }
    }
  }
  return true;
}

// The two as one chain, unless an element of one depends on another element of the other.
std::optional<Chain> join(std::span<const Entry> entries, const Chain& first, const Chain& second);

// Reorders the outer dimensions of `reader` so that it walks what `writer` wrote in the same order.
// Says whether it did.
bool follow_order(std::span<const Entry> entries, const Chain& writer, Entry& reader);

// The ranges that the chain reads before it, or `written`, has written them.
std::vector<const Access*> find_loads(std::span<const Entry> entries, const Chain& chain,
                                      const Access* written = nullptr);

bool is_plain_copy(const Map& map);
// Whether the chain is a copy that must keep every bit, which a pass through
// fp32 would not do for a 16-bit NaN. It can only fuse with whatever computed its input.
bool keeps_bits(std::span<const Entry> entries, const Chain& chain);

}  // namespace keel::runtime
