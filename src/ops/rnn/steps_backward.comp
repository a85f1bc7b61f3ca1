// The gradients of steps_forward.comp, from the last step to the first.
#include "ops/rnn/steps.glsl"

#define MESSAGE_PARTS GATES
#define SUM_PARTS 1

struct Args {
  Steps steps;
  Address gates;
  Address saved;
  Address upstream;
  Address to_input_gates;
  Address to_hidden_gates;
  Divisor units;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/rnn/stepping.glsl"

float from_hidden;  // what reaches the hidden state other than through the weights
float from_cell;
float upstream;
vec4 gates;
float state;

void open_state() {
  from_hidden = load_carried(0);
  from_cell = CELL == LSTM ? load_carried(1) : 0.0;
}

void fetch(uint row) {
  upstream = load_part(args.upstream, by_row(row), 0, 1);
  gates = load_gates(args.gates, by_direction(row));
  state = load_part(args.saved, by_direction(row), CELL == LSTM ? 1 : 0, SAVED_PARTS);
  if (CELL == GRU) gates.w = load_part(args.saved, by_direction(row), 1, 2);
}

vec4 finish(uint row, vec4 sums) {
  const Slopes slopes = differentiate(gates, state, next_state(gates, state),
                                      upstream + (from_hidden + sums.x), from_cell);
  store_gates(args.to_input_gates, by_direction(row), slopes.to_input_gates);
  if (CELL == GRU) store_gates(args.to_hidden_gates, by_direction(row), slopes.to_hidden_gates);
  from_hidden = CELL == LSTM ? 0.0 : slopes.to_state;
  from_cell = slopes.to_state;
  return slopes.to_hidden_gates;
}

void close_state() {
  store_carried(0, from_hidden);
  if (CELL == LSTM) store_carried(1, from_cell);
}
