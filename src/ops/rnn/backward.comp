// The gradients of forward.comp, from the gates that it saved.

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

float saved(uint part) { return LOAD(X, args.saved, part_at(part, LSTM != 0 ? 4 : 5)); }
float logistic_slope(float y) { return y * (1.0 - y); }
float tanh_slope(float y) { return 1.0 - y * y; }

void run(uint group) {
  if (!locate(group)) return;
  const float upstream = load_or_zero(args.from_hidden, index);
  const float retain = saved(1);
  const float candidate = saved(2);
#if LSTM
  const float admit = saved(0);
  const float emit = saved(3);
  const float squashed = m_tanh(LOAD(X, args.next_cell, index));
  const float to_cell =
      upstream * emit * tanh_slope(squashed) + load_or_zero(args.from_cell, index);
  const vec4 to_gates =
      vec4(to_cell * candidate * logistic_slope(admit),
           to_cell * LOAD(X, args.cell, index) * logistic_slope(retain),
           to_cell * admit * tanh_slope(candidate), upstream * squashed * logistic_slope(emit));
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    STORE(X, args.to_input_gates, part_at(i, 4), to_gates[i]);
  }
  STORE(X, args.to_state, index, to_cell * retain);
#else
  const float reset = saved(0);
  const float to_candidate = upstream * (1.0 - retain) * tanh_slope(candidate);
  const vec3 to_gates =
      vec3(to_candidate * saved(4) * logistic_slope(reset),
           upstream * (saved(3) - candidate) * logistic_slope(retain), to_candidate);
  [[unroll]] for (uint i = 0; i < 3; ++i) {
    STORE(X, args.to_input_gates, part_at(i, 3), to_gates[i]);
    STORE(X, args.to_hidden_gates, part_at(i, 3), i == 2 ? to_candidate * reset : to_gates[i]);
  }
  STORE(X, args.to_state, index, upstream * retain);
#endif
}
