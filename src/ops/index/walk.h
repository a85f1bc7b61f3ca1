// Steps through one shape with up to four sets of strides at once. The twin of walk.glsl.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "codegen/variant.h"
#include "memory/view.h"
#include "runtime/launch.h"
#include "runtime/reach.h"

namespace keel::ops {

class Walk {
 public:
  static constexpr int64_t kThreads = 256;

  struct Axis {
    int64_t size = 1;
    std::array<int64_t, 4> strides{};  // may be negative: kernels add them modulo 2^32
  };

  // One axis for each of `sizes`. A null set of strides is all zero.
  Walk(const Dims& sizes, std::initializer_list<const Dims*> strides);

  // Drops axes of size 1 and merges neighbours. The order of the elements stays.
  Walk& merge();
  // Follows the first set of strides through memory, for kernels that accept any order.
  Walk& merge_in_memory_order();

  InlineVector<Axis, kMaxRank>& axes() { return axes_; }
  int64_t count() const;
  // The workgroups that give each element a thread.
  int64_t groups() const { return ceil_div(count(), kThreads); }

  // `shader` with room for this walk, and kThreads threads.
  codegen::Variant variant(const char* shader) const;
  codegen::Variant with_room(codegen::Variant variant) const;
  // Appends a GLSL `Walk` to the arguments.
  runtime::Launch& append_to(runtime::Launch& launch) const;

 private:
  int64_t capacity() const;

  InlineVector<Axis, kMaxRank> axes_;  // innermost first
};

// The sizes of `view` with 1 along `dim`, to walk over the starts of its rows.
inline Dims row_starts(const View& view, size_t dim) {
  Dims sizes = view.sizes;
  sizes[dim] = 1;
  return sizes;
}

using runtime::check_reach;

}  // namespace keel::ops
