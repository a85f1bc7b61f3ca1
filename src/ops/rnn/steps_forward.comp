// Steps of a recurrent layer. See RecurrentPass in sequence.h for the tensors.
#include "ops/rnn/steps.glsl"

#define MESSAGE_PARTS 1
#define SUM_PARTS GATES

struct Args {
  Steps steps;
  Address gates;
  Address bias;
  Address saved;
  Address result;
  Divisor units;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/rnn/stepping.glsl"

float hidden;
float cell;
vec4 bias;
vec4 from_input;

void open_state() {
  hidden = LOAD(X, args.steps.message, message_start + unit);
  cell = CELL == LSTM ? load_carried(1) : 0.0;
  bias = load_gates(args.bias, direction);
}

void fetch(uint row) { from_input = load_gates(args.gates, by_direction(row)); }

vec4 finish(uint row, vec4 sums) {
  const vec4 gates = activate(from_input, sums + bias);
  if (args.saved != 0) {
    store_gates(args.gates, by_direction(row), gates);
    store_part(args.saved, by_direction(row), 0, SAVED_PARTS, hidden);
    if (SAVED_PARTS == 2)
      store_part(args.saved, by_direction(row), 1, 2, CELL == LSTM ? cell : gates.w);
  }
  cell = next_state(gates, CELL == LSTM ? cell : hidden);
  hidden = ROUND(X, hidden_of(gates, cell));
  store_part(args.result, by_row(row), 0, 1, hidden);
  return vec4(hidden);
}

void close_state() {
  if (CELL == LSTM) store_carried(1, cell);
}
