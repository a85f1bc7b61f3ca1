#include "ops/index/bags.h"

#include <algorithm>

#include "ops/index/walk.h"

namespace keel::ops {

void reduce_bags(runtime::Stream& stream, const Bags& bags, const View& output, const View& sizes,
                 const std::optional<View>& winners) {
  if (output.numel() == 0) return stream.fill_integer(sizes, 0);
  check_reach(bags.table);
  const int64_t features = output.sizes[1];
  const int64_t terms = std::max(bags.indices.numel() * features, output.numel());
  stream
      .launch(codegen::Variant("ops/index/bags.comp", Walk::kThreads)
                  .dtype("X", output.dtype)
                  .dtype("I", bags.indices.dtype))
      .writes(output)
      .writes(sizes)
      .writes(winners)
      .reads(bags.table)
      .reads(bags.indices)
      .reads(bags.offsets)
      .reads(bags.weights)
      .checks_indices("embedding_bag")
      .i64(bags.padding_index)
      .u32(bags.table.sizes[0])
      .u32(bags.table.strides[0])
      .u32(bags.table.strides[1])
      .u32(bags.indices.numel())
      .u32(bags.offsets.numel())
      .divisor(features)
      .u32(output.numel())
      .u32(static_cast<int64_t>(bags.mode))
      .cost(2 * terms, terms * size_of(output.dtype))
      .dispatch(ceil_div(output.numel(), Walk::kThreads));
}

}  // namespace keel::ops
