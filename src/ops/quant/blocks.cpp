#include "ops/quant/blocks.h"

#include <algorithm>

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kElementsPerThread = 8;

}  // namespace

void quantize(runtime::Stream& stream, const View& values, const Blocks& blocks) {
  const int64_t count = values.numel();
  if (count == 0) return;
  const int64_t team =
      std::min(next_power_of_two(ceil_div(blocks.block_size, kElementsPerThread)), kThreads);
  stream
      .launch(codegen::Variant("ops/quant/quantize.comp", kThreads)
                  .dtype("X", values.dtype)
                  .define("BITS", blocks.bits()))
      .reads(values)
      .reads(blocks.table)
      .writes(blocks.codes)
      .writes(blocks.scales)
      .u32(count)
      .u32(blocks.scales.numel())
      .u32(blocks.block_size)
      .u32(team)
      .cost(60.0 * static_cast<double>(count))
      .dispatch(ceil_div(blocks.scales.numel(), kThreads / team));
}

void dequantize(runtime::Stream& stream, const Blocks& blocks, const View& values,
                const std::optional<View>& offset) {
  const int64_t count = values.numel();
  if (count == 0) return;
  stream
      .launch(codegen::Variant("ops/quant/dequantize.comp", kThreads)
                  .dtype("X", values.dtype)
                  .define("BITS", blocks.bits())
                  .define("HAS_OFFSET", offset.has_value()))
      .reads(blocks.codes)
      .reads(blocks.scales)
      .reads(blocks.table)
      .reads(offset)
      .writes(values)
      .u32(count)
      .divisor(blocks.block_size)
      .cost(10.0 * static_cast<double>(count))
      .dispatch(ceil_div(count, 4 * kThreads));
}

}  // namespace keel::ops
