// One allocation, as the tape refers to it.
#pragma once

#include <cstdint>

#include "memory/pointer.h"
#include "support/arithmetic.h"

namespace keel::memory {

// Ids are recycled at once; the generation tells their lives apart.
struct Block {
  uint32_t id = 0;
  uint32_t generation = 0;
  int64_t bytes = 0;

  uint64_t key() const { return (uint64_t{generation} << 32U) | id; }
  // What it takes in a slab, and is charged.
  int64_t footprint() const { return round_up(bytes, kBlockAlignment); }
};

}  // namespace keel::memory
