// Flat arrays of codes, in blocks that share a scale: element i is table[code i] * scale.
#pragma once

#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// Every view is contiguous and aligned to 16 bytes.
struct Blocks {
  View codes;   // bytes. One that holds two codes has the first in its upper half
  View scales;  // fp32. The last block may be short
  View table;   // fp32: 16 values for codes of 4 bits, or 256 rising ones for 8
  int64_t block_size = 0;

  int64_t bits() const { return table.numel() == 16 ? 4 : 8; }
};

// Gives each block its largest magnitude as a scale, and each value the nearest code. Blocks of
// 4-bit codes have an even size.
void quantize(runtime::Stream& stream, const View& values, const Blocks& blocks);

// `offset` is one fp32 element that is added to every value.
void dequantize(runtime::Stream& stream, const Blocks& blocks, const View& values,
                const std::optional<View>& offset = std::nullopt);

}  // namespace keel::ops
