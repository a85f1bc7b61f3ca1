// Reductions over any dimensions of a strided view.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

enum class Reduction : uint8_t {
  // For any input. The output is real if the input is, and otherwise an integer or bool.
  Sum,
  NanSum,
  Product,
  Max,
  Min,
  // The output is int64, and counts through the reduced dimensions in row-major order. The first
  // of equal elements wins. `second` takes the element.
  ArgMax,
  ArgMin,
  // For any input and output.
  Any,
  All,
  CountNonzero,
  // For integers.
  Xor,
  // The rest are for real inputs.
  Mean,
  Norm,  // of `order`
  // Both take `correction`, and `second` takes the mean.
  Variance,
  Deviation,
  LogSumExp,
  // The sum of exp(element - largest), or NaN unless the largest is finite. `second` takes that.
  SoftmaxSum,
};

struct ReduceOptions {
  double order = 2;
  double correction = 0;
  std::optional<View> second;  // with the output's sizes
};

// `output` has the input's rank, with size 1 in each reduced dimension, and any strides. Reals are
// accumulated in fp32 and integers in 64 bits, in an order that depends only on shapes, strides
// and the device.
void reduce(runtime::Stream& stream, Reduction kind, const View& input, const View& output,
            const ReduceOptions& options = {});

// Reduces every dimension into the one element of `output`, which may have any rank.
void reduce_all(runtime::Stream& stream, Reduction kind, const View& input, const View& output,
                const ReduceOptions& options = {});

}  // namespace keel::ops
