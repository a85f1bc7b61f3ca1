// Products of tensors that are beyond a kernel's reach.
#pragma once

#include "ops/matmul/matmul.h"

namespace keel::ops {

// Takes matmul()'s arguments, and says whether they needed it.
bool multiplies_in_halves(runtime::Stream& stream, const View& a, const View& b,
                          const ProductOutput& output, Precision precision);

}  // namespace keel::ops
