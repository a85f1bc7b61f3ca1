// Finds the maps of a window that can run as one kernel.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/space.h"

namespace keel::runtime {

// Maps that depend on each other only element by element. Together they may run where the last of
// them stands.
struct Chain {
  std::vector<uint32_t> members;  // entries, in tape order
  Extents space;
  size_t accesses = 0;
};

// For each entry, the chain that ends there; one with no members if none does.
std::vector<Chain> find_chains(std::span<const Entry> entries);

// A copy that must keep every bit, which a pass through fp32 would not do for a 16-bit NaN.
bool is_plain_copy(const Map& map);

}  // namespace keel::runtime
