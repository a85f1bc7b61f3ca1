// A strided tensor in device memory, as launchers see it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "memory/pointer.h"
#include "support/dtype.h"
#include "support/inline_vector.h"

namespace keel {

inline constexpr size_t kMaxRank = 16;
using Dims = InlineVector<int64_t, kMaxRank>;

struct View {
  memory::Pointer data;  // the first element
  DType dtype = DType::F32;
  Dims sizes;
  Dims strides;  // in elements, never negative

  static View contiguous(memory::Pointer data, DType dtype, const Dims& sizes);

  size_t rank() const { return sizes.size(); }
  int64_t numel() const;
  // Elements from the first to one past the last; 0 for an empty view.
  int64_t extent() const;
  bool is_contiguous() const;
  // Whether the first element's address is a multiple of `bytes`, a power of two up to 256.
  bool is_aligned(int64_t bytes) const { return data.offset() % bytes == 0; }

  View narrow(size_t dim, int64_t start, int64_t length) const;
  View select(size_t dim, int64_t index) const;
  View transpose(size_t first, size_t second) const;
  View unsqueeze(size_t dim) const;
  // Broadcasts to `target`, aligning the last dimensions.
  View expand(const Dims& target) const;
  // The same bits as integers, so that a kernel that only moves them has fewer variants.
  View as_bits() const;
};

// Drops dimensions of size 1 from views of one shape, and merges neighbours wherever every view
// allows it. Row-major order is kept, and so is at least one dimension.
void coalesce(std::span<View> views);

}  // namespace keel
