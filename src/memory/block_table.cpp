#include "memory/block_table.h"

#include <algorithm>
#include <functional>

#include "support/errors.h"

namespace keel::memory {

Block BlockTable::create(int64_t size) {
  if (free_ids_.empty()) {
    if (rows_.size() > capacity_) {
      throw OutOfMemory("keel: out of memory: all {} tensors that can exist at once do", capacity_);
    }
    free_ids_.push_back(rows_.size());
    rows_.emplace_back();
  }
  const uint32_t id = free_ids_.back();
  free_ids_.pop_back();
  Row& row = rows_[id];
  row = {.block = {.id = id, .generation = row.block.generation + 1, .bytes = size}};
  bytes.add(row.block.footprint());
  count.add(1);
  return row.block;
}

const Block& BlockTable::use(Pointer pointer, int64_t size) {
  const int64_t held = pointer.block() < rows_.size() ? rows_[pointer.block()].block.bytes : 0;
  if (size <= 0 || size > held - pointer.offset()) {
    throw Error(
        "keel: a tensor spans bytes {} to {} of a storage that holds {}. Its storage was resized "
        "or "
        "freed, or its strides reach past the end.",
        pointer.offset(), pointer.offset() + size, held);
  }
  Row& row = rows_[pointer.block()];
  row.used = true;
  return row.block;
}

std::optional<Block> BlockTable::destroy(uint32_t id) {
  if (id >= rows_.size() || rows_[id].block.bytes == 0) return std::nullopt;
  Row& row = rows_[id];
  if (row.holders > 0) {
    --row.holders;
    return std::nullopt;
  }
  const Block block = row.block;
  bytes.remove(block.footprint());
  count.remove(1);
  row.block.bytes = 0;
  free_ids_.push_back(id);
  return row.used ? std::optional(block) : std::nullopt;
}

std::vector<int64_t> BlockTable::largest(size_t how_many) const {
  std::vector<int64_t> sizes;
  for (const Row& row : rows_) {
    if (row.block.bytes > 0) sizes.push_back(row.block.bytes);
  }
  const auto kept = static_cast<ptrdiff_t>(std::min(how_many, sizes.size()));
  std::ranges::partial_sort(sizes, sizes.begin() + kept, std::greater());
  sizes.resize(kept);
  return sizes;
}

}  // namespace keel::memory
