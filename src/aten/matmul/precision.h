// How exact the user wants fp32 products to be.
#pragma once

#include <ATen/Context.h>

#include "ops/matmul/matmul.h"

namespace keel::aten {

// set_float32_matmul_precision(), allow_tf32 and fp32_precision all end in this setting.
inline ops::Precision allowed_precision() {
  const at::Float32Precision asked =
      at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL);
  return asked == at::Float32Precision::TF32 ? ops::Precision::Paired : ops::Precision::Full;
}

}  // namespace keel::aten
