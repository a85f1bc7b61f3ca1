// Decides which of a window's entries share a kernel, and the order of those kernels.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/fusion/chains.h"

namespace keel::runtime {

// Its parts may also run one after the other, in this order. Without a carrier it is only `before`.
struct Group {
  Chain before;                     // computes the carrier's input port
  std::optional<uint32_t> carrier;  // an entry that is not a map
  Chain after;                      // goes on from the carrier's output port
  Chain sweep;                      // visits each row of the input again, with that row's results
};

// It may reorder the dimensions of a map.
std::vector<Group> find_groups(std::span<Entry> entries);

}  // namespace keel::runtime
