// The gradients of cell_forward.comp, from the gates that it saved.
#include "ops/rnn/cells.glsl"

struct Args {
  Address from_hidden;
  Address from_cell;
  Address cell;
  Address next_cell;
  Address saved;
  Address to_input_gates;
  Address to_hidden_gates;
  Address to_state;
  Divisor units;
  uint count;
};
#include "codegen/glsl/arguments.glsl"
#include "ops/rnn/units.glsl"

void run(uint group) {
  uint row = group * WORKGROUP_SIZE + THREAD;
  if (row >= args.count) return;
  unit = peel(row, args.units);
#if CELL == LSTM
  const vec4 gates = load_gates(args.saved, row);
  const float state = load_part(args.cell, row, 0, 1);
#else
  vec4 gates;
  [[unroll]] for (uint i = 0; i < 4; ++i)
    gates[i] = load_part(args.saved, row, i == 3 ? 4 : i, 5);
  const float state = load_part(args.saved, row, 3, 5);
#endif
  const Slopes slopes =
      differentiate(gates, state, load_part(args.next_cell, row, 0, 1),
                    load_part(args.from_hidden, row, 0, 1), load_part(args.from_cell, row, 0, 1));
  store_gates(args.to_input_gates, row, slopes.to_input_gates);
  store_gates(args.to_hidden_gates, row, slopes.to_hidden_gates);
  store_part(args.to_state, row, 0, 1, slopes.to_state);
}
