// Dropout in the attention kernels, which hash a key for each query and store no mask.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <limits>

namespace keel::aten {

inline void check_dropout(double probability) {
  TORCH_CHECK(probability >= 0 && probability <= 1,
              "dropout probability has to be between 0 and 1, but got ", probability);
}

inline at::Tensor draw_dropout_keys(const at::Tensor& keys) {
  return keys.random_(std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max());
}

}  // namespace keel::aten
