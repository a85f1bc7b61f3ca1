// Convolution and its two gradients. A transposed convolution is the input gradient.
#pragma once

#include <array>
#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// One number each for depth, height and width.
using Triple = std::array<int64_t, 3>;

// Tensors have five dimensions, one real type, and no size of 0:
//   input [batch, groups * C, ...], output [batch, groups * M, ...], weight [groups * M, C, ...].
// A weight that is read may have any strides. Everything else is dense, in the format named here.
struct Convolution {
  Triple stride{1, 1, 1};
  Triple padding{};
  Triple dilation{1, 1, 1};
  int64_t groups = 1;
  bool channels_last = false;
  // An output's error may depend on the values around its window, as Winograd's does.
  bool approximate = false;
};

void convolve(runtime::Stream& stream, const Convolution& convolution, const View& input,
              const View& weight, const std::optional<View>& bias, const View& output);

// Writes `input`. The bias has one value for each of its channels.
void convolve_transposed(runtime::Stream& stream, const Convolution& convolution,
                         const View& output, const View& weight, const std::optional<View>& bias,
                         const View& input);

void convolution_weight_gradient(runtime::Stream& stream, const Convolution& convolution,
                                 const View& input, const View& output_gradient,
                                 const View& weight_gradient);

}  // namespace keel::ops
