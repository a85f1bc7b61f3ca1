// The pointwise part of one LSTM or GRU step. All views are dense and of one floating-point type.
#pragma once

#include <cstdint>
#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::ops {

// The twin of CELL in cells.glsl. Single steps are for the first two.
enum class Cell : uint8_t { Lstm, Gru, Tanh, Relu };

// Gates, and saved values, are [batch, this many, hidden size].
constexpr int64_t gate_count(Cell cell) {
  if (cell == Cell::Lstm) return 4;
  return cell == Cell::Gru ? 3 : 1;
}
constexpr int64_t saved_count(Cell cell) { return cell == Cell::Lstm ? 4 : 5; }

struct CellForward {
  View input_gates;
  View hidden_gates;
  std::optional<View> input_bias;
  std::optional<View> hidden_bias;
  View state;  // [batch, hidden size]: the LSTM's cell or the GRU's hidden state
  View hidden;
  std::optional<View> next_cell;  // LSTM
  View saved;
};

struct CellBackward {
  std::optional<View> from_hidden;  // absent gradients are zero
  std::optional<View> from_cell;    // LSTM, as are the next two
  std::optional<View> cell;
  std::optional<View> next_cell;
  View saved;
  View to_input_gates;
  std::optional<View> to_hidden_gates;  // GRU: the LSTM's equals that of the input gates
  View to_state;
};

void cell_forward(runtime::Stream& stream, Cell cell, const CellForward& step);
void cell_backward(runtime::Stream& stream, Cell cell, const CellBackward& step);

}  // namespace keel::ops
