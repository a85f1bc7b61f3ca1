// Rewrites a filter in the order in which a kernel reads it.
#pragma once

#include "ops/conv/correlation.h"

namespace keel::ops {

// The order is [group, output / outputs, input / inputs, tap, input % inputs, output % outputs].
// Outputs are padded with zeros to a whole block; `inputs` divides the number of inputs.
struct Packing {
  DType dtype = DType::F32;
  int64_t outputs = 1;
  int64_t inputs = 1;
  bool by_columns = false;  // taps run down each column of the filter, not along each row
};

runtime::Scratch pack_filter(runtime::Stream& stream, const Correlation& correlation,
                             const Packing& packing);

}  // namespace keel::ops
