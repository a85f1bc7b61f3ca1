// Softmax and its logarithm, along any dimension.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/stream.h"

namespace keel::ops {

enum class Softmax : uint8_t {
  Plain,
  Safe,  // a slice that holds only -inf gives zeros rather than NaN
  Log,
};

// The views are real, and have one shape and any strides.
void softmax(runtime::Stream& stream, Softmax kind, const View& input, size_t dim,
             const View& output);

void softmax_backward(runtime::Stream& stream, Softmax kind, const View& grad_output,
                      const View& output, size_t dim, const View& grad_input);

}  // namespace keel::ops
