// Where a product goes, and the second half of a product that was split along k.
#pragma once

#include <functional>
#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// target = alpha * product + beta * addend, computed in fp32 and rounded once.
struct ProductOutput {
  View target;                 // [batch, m, n], with any strides
  std::optional<View> addend;  // of the target's sizes and type; it may be the target
  double alpha = 1;
  double beta = 1;
};

// Appends the `Output` of ops/tile/output.glsl to a launch, and its defines to a variant.
void bind_output(runtime::Launch& launch, const ProductOutput& output);
// Rows that are not aligned are stored one element at a time, in a loop unless `unrolled`.
void define_output(codegen::Variant& variant, const ProductOutput& output, bool unrolled = false);

// Appends the strides of a view of three dimensions, as a uvec3.
void bind_strides(runtime::Launch& launch, const View& view);

// Calls `multiply` with where it should store: `output` itself if there is one split, and otherwise
// fp32 partial sums of [splits * batch, m, n], which are then added up.
void with_splits(runtime::Stream& stream, int64_t splits, const ProductOutput& output,
                 const std::function<void(const ProductOutput&)>& multiply);

// Adds up contiguous fp32 `partials` of [splits, batch, m, n] in a fixed order.
void sum_splits(runtime::Stream& stream, const View& partials, const ProductOutput& output);

}  // namespace keel::ops
