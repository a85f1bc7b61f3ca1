// One side of a product, and whether kernels can load it in wide pieces.
#pragma once

#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

struct Factor {
  View view;            // [batch, lines, k], where a line is a row of A or a column of B
  bool along_k = true;  // neighbours in memory differ in k

  explicit Factor(const View& lines);

  bool is_wide(int64_t width) const;
  // Replaces the view by a wide copy if that pays, which it does when many tiles fetch each
  // element. Says whether the factor is then wide.
  bool widen(runtime::Stream& stream, int64_t width, int64_t other_lines);

 private:
  size_t inner() const { return along_k ? 2 : 1; }
  size_t outer() const { return along_k ? 1 : 2; }

  std::optional<runtime::Scratch> copy_;
};

}  // namespace keel::ops
