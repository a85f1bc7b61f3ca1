// The part of a recurrent layer that must go step by step, in both directions side by side.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "memory/view.h"
#include "ops/rnn/cell.h"
#include "runtime/stream.h"

namespace keel::ops {

// The hidden state that a step started from, and then an LSTM's cell or a GRU's recalled term.
constexpr int64_t saved_parts(Cell cell) { return gate_count(cell) > 1 ? 2 : 1; }

// Rows are packed: each step has one for each sample that is still that long. The second direction
// starts at the end. All views have one floating-point type, none is empty, and those with rows are
// dense.
struct RecurrentPass {
  Cell cell = Cell::Lstm;
  std::span<const int64_t> batch_sizes;  // for each step; they never grow
  std::span<const View> weights;         // for each direction, [gates * units, units]
  // [directions, rows, gates * units]: the input's terms, which become the activated gates if the
  // forward pass saves
  View gates;
  std::optional<View> saved;  // [directions, rows, saved_parts, units]
};

// Each is [directions, batch, units]. An absent one is zero, or is not wanted.
struct RecurrentState {
  std::optional<View> hidden;
  std::optional<View> cell;
};

// `bias` is a dense [directions, gates * units], and `output` [rows, directions * units].
void recurrent_forward(runtime::Stream& stream, const RecurrentPass& pass,
                       const std::optional<View>& bias, const RecurrentState& first,
                       const View& output, const RecurrentState& last);

struct RecurrentGradients {
  std::optional<View> from_output;
  RecurrentState from_last;
  View to_input_gates;                  // shaped like the gates
  std::optional<View> to_hidden_gates;  // GRU: the others' equals that of the input gates
  RecurrentState to_first;
};

void recurrent_backward(runtime::Stream& stream, const RecurrentPass& pass,
                        const RecurrentGradients& gradients);

}  // namespace keel::ops
