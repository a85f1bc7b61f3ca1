// The live blocks, as the host sees them: sizes and charges, but no addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "memory/block.h"
#include "memory/gauge.h"

namespace keel::memory {

class BlockTable {
 public:
  explicit BlockTable(uint32_t capacity) : capacity_(capacity), rows_(1) {}

  // Throws OutOfMemory if every id is taken.
  Block create(int64_t bytes);
  // The block that holds that range, now noted as used. Throws Error if there is none.
  const Block& use(Pointer pointer, int64_t bytes);
  // The block then lasts through one more destroy().
  void hold(uint32_t id) { ++rows_.at(id).holders; }
  // Returns the block if it was ever used, since only then can it have a place to give back.
  std::optional<Block> destroy(uint32_t id);

  // The sizes of the largest blocks, largest first.
  std::vector<int64_t> largest(size_t how_many) const;

  Gauge bytes;
  Gauge count;

 private:
  struct Row {
    Block block;  // of zero bytes while the id is free
    bool used = false;
    uint32_t holders = 0;
  };

  uint32_t capacity_;
  std::vector<Row> rows_;  // by id; 0 is null
  std::vector<uint32_t> free_ids_;
};

}  // namespace keel::memory
