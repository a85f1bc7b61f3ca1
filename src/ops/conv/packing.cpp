#include "ops/conv/packing.h"

namespace keel::ops {

runtime::Scratch pack_filter(runtime::Stream& stream, const Correlation& c,
                             const Packing& packing) {
  constexpr int64_t kThreads = 128;
  const int64_t blocks = ceil_div(c.outputs(), packing.outputs);
  runtime::Scratch packed =
      stream.scratch(packing.dtype, {c.groups(), blocks, c.terms(), packing.outputs});
  const View filter = packing.by_columns ? c.filter.transpose(4, 5) : c.filter;
  const int64_t count = packed.view().numel();
  to_u32(filter.extent());

  runtime::Launch launch = stream.launch(codegen::Variant("ops/conv/packing.comp", kThreads)
                                             .dtype("IN", filter.dtype)
                                             .dtype("OUT", packing.dtype));
  launch.reads(filter).writes(packed.view()).u32(count).u32(c.outputs()).u32(c.flipped);
  for (size_t dim = 0; dim < filter.rank(); ++dim) launch.u32(stride_of(filter, dim));
  launch.divisor(packing.outputs)
      .divisor(packing.inputs)
      .divisor(filter.sizes[5])
      .divisor(filter.sizes[4])
      .divisor(filter.sizes[3])
      .divisor(c.inputs() / packing.inputs)
      .divisor(blocks)
      .cost(static_cast<double>(count))
      .dispatch(ceil_div(count, kThreads));
  return packed;
}

}  // namespace keel::ops
