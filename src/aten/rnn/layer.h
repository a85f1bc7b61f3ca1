// One recurrent layer over a whole sequence, as a single step of autograd.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "ops/rnn/cell.h"

namespace keel::aten {

struct RecurrentKind {
  ops::Cell cell = ops::Cell::Lstm;
  bool has_biases = false;
  int64_t directions = 1;
  std::vector<int64_t> batch_sizes;  // for each step

  // The hidden state, and an LSTM's cell.
  size_t states() const { return cell == ops::Cell::Lstm ? 2 : 1; }
  // In PyTorch's order: the input's weights, the hidden state's, and then their biases.
  size_t parameters_per_direction() const { return has_biases ? 4 : 2; }
};

// `input` is [rows, features], packed, and each state [directions, batch, units]. All tensors are
// plain, are not empty, and have fitting shapes and one of the kernels' types. Gives the packed
// output, and then the last states.
std::vector<at::Tensor> recurrent_layer(const RecurrentKind& kind, const at::Tensor& input,
                                        at::TensorList states, at::TensorList parameters);

}  // namespace keel::aten
