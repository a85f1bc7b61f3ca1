// One LSTM or GRU step after its matrix products. It saves the activated gates.
#include "ops/rnn/cells.glsl"

struct Args {
  Address input_gates;
  Address hidden_gates;
  Address input_bias;
  Address hidden_bias;
  Address state;
  Address hidden;
  Address next_cell;
  Address saved;
  Divisor units;
  uint count;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/rnn/units.glsl"

void run(uint group) {
  uint row = group * WORKGROUP_SIZE + THREAD;
  if (row >= args.count) return;
  unit = peel(row, args.units);
  const float state = load_part(args.state, row, 0, 1);
  const vec4 gates = activate(load_gates(args.input_gates, row) + load_gates(args.input_bias, 0),
                              load_gates(args.hidden_gates, row) + load_gates(args.hidden_bias, 0));
  const float next = next_state(gates, state);
  store_part(args.hidden, row, 0, 1, hidden_of(gates, next));
#if CELL == LSTM
  store_part(args.next_cell, row, 0, 1, next);
  store_gates(args.saved, row, gates);
#else
  const float saved[] = {gates.x, gates.y, gates.z, state, gates.w};
  [[unroll]] for (uint i = 0; i < saved.length(); ++i)
    store_part(args.saved, row, i, saved.length(), saved[i]);
#endif
}
