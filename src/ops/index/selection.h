// Which elements of a tensor some index tensors pick. Every indexing operator is a gather from, or
// a scatter to, such a selection.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "memory/view.h"

namespace keel::ops {

enum class IndexKind : uint8_t {
  Plain,     // int32 or int64, from 0 to size - 1
  Wrapping,  // the same, but a negative one counts from the end
  Offsets,   // 32-bit element offsets that a kernel has made, and that need no check
};

struct Index {
  View values;  // with the selection's sizes
  IndexKind kind = IndexKind::Plain;
  int64_t size = 0;
  int64_t stride = 0;  // for Offsets, a number that divides them all
};

// Element (i, j, ...) is the table's at offset i * strides[0] + j * strides[1] + ..., plus
// values[i, j, ...] * stride for each index.
struct Selection {
  const char* op = nullptr;  // a literal, for the report of a bad index
  View table;
  Dims sizes;
  Dims strides;
  std::vector<Index> indices;
  bool distinct = false;           // no element is picked twice
  std::optional<int64_t> ignored;  // an offset that scatter_reduce leaves alone

  int64_t numel() const;
};

// An index tensor for `dims` dimensions of a table, from `dim` on. Only offsets stand for several.
struct Subscript {
  View values;
  size_t dim = 0;
  IndexKind kind = IndexKind::Plain;
  size_t dims = 1;
};

// NumPy's table[..., a, ..., b, ...]. The subscripts are in order, and broadcast to `shape`.
Selection select_slices(const char* op, const View& table, std::span<const Subscript> subscripts,
                        const Dims& shape);
inline Selection select_slices(const char* op, const View& table, const Subscript& subscript) {
  return select_slices(op, table, {&subscript, 1}, subscript.values.sizes);
}

// As torch.gather: element (i, j, k) is table[i, index[i, j, k], k] if `dim` is 1. Dimensions past
// the index's last are taken whole.
Selection select_elements(const char* op, const View& table, size_t dim, const View& index);

}  // namespace keel::ops
