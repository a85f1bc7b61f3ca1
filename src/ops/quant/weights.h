// Products with a matrix that stays quantized in memory.
#pragma once

#include <optional>

#include "memory/view.h"
#include "ops/tile/output.h"
#include "runtime/stream.h"

namespace keel::ops {

// The twins of those in weights.glsl.
enum class WeightFormat : uint8_t {
  // table[code] * scale. The rows follow each other as the 4-bit codes of blocks.h.
  LookedUp,
  // (code - 8) * scale + zero, with [columns / block_size, rows, 2] scales and zeros. The 4-bit
  // codes are words of [rows / 8, columns / (32 * words), 32, words], as PyTorch packs for CUDA.
  Affine,
  // code * scale, with a signed byte for each element and a scale for each row.
  Bytes,
};

// Scales that are themselves 8-bit codes, in blocks of 256, around an offset.
struct NestedScales {
  View scales;
  View table;
  View offset;
};
inline constexpr int64_t kNestedBlockSize = 256;

// Every view is contiguous and aligned to 16 bytes.
struct Weights {
  WeightFormat format = WeightFormat::LookedUp;
  int64_t rows = 0;
  int64_t columns = 0;
  View codes;
  View scales;
  int64_t block_size = 1;  // of the 4-bit formats: a power of two, from 32
  int64_t words = 1;       // a power of two
  std::optional<View> table;
  std::optional<NestedScales> nested;
};

// `input` is a real [1, m, k], contiguous, aligned and not empty. These multiply it by the
// transposed weights, as a linear layer does, and by the weights, as its backward pass does.
void multiply_forward(runtime::Stream& stream, const View& input, const Weights& weights,
                      const ProductOutput& output);
void multiply_backward(runtime::Stream& stream, const View& input, const Weights& weights,
                       const ProductOutput& output);

}  // namespace keel::ops
