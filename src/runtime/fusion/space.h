// The iteration space that several maps share.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/tape/entry.h"

namespace keel::runtime {

// Sizes or strides, innermost dimension first.
using Extents = InlineVector<uint32_t, kMaxRank>;

inline Extents sizes_of(const Map& map) {
  return {map.layout.begin(), map.layout.begin() + map.rank};
}

inline int64_t volume_of(const Extents& space) {
  int64_t volume = 1;
  for (const uint32_t size : space) volume *= size;
  return volume;
}

// The coarsest space that splits the dimensions of both, if there is one: (6, 4) and (2, 12) give
// (2, 3, 4).
inline std::optional<Extents> refine(Extents first, Extents second) {
  if (first == second) return first;
  Extents common;
  size_t i = 0;
  size_t j = 0;
  while (i < first.size() && j < second.size()) {
    const uint32_t size = std::min(first[i], second[j]);
    if (first[i] % size != 0 || second[j] % size != 0 || common.size() == kMaxRank) return {};
    common.push_back(size);
    first[i] /= size;
    second[j] /= size;
    i += first[i] == 1 ? 1 : 0;
    j += second[j] == 1 ? 1 : 0;
  }
  return i == first.size() && j == second.size() ? std::optional(common) : std::nullopt;
}

// Which elements a map's operand visits, in a space that refines the map's own.
struct Traversal {
  uint64_t block = 0;
  int64_t offset = 0;
  DType dtype = DType::F32;
  Extents strides;

  Traversal() = default;
  Traversal(const Entry& entry, const Map::Value& value, const Extents& space)
      : block(entry.accesses[value.access].block.key()),
        offset(entry.accesses[value.access].offset),
        dtype(value.dtype) {
    const Map& map = get<Map>(entry.work);
    size_t dim = 0;
    uint32_t inner = 1;
    for (const uint32_t size : space) {
      strides.push_back(map.stride(value.access, dim) * inner);
      inner *= size;
      if (inner == map.size(dim)) {
        ++dim;
        inner = 1;
      }
    }
  }

  // Each element of `access` in turn, `repeats` times. The space must split at that many.
  Traversal(const Access& access, DType element, const Extents& space, uint32_t repeats = 1)
      : block(access.block.key()), offset(access.offset), dtype(element) {
    uint32_t inner = 1;
    for (const uint32_t size : space) {
      strides.push_back(inner / repeats);
      inner *= size;
    }
  }

  bool operator==(const Traversal&) const = default;
};

}  // namespace keel::runtime
