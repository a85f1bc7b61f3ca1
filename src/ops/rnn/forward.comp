// One LSTM or GRU step after its matrix products. It saves the activated gates.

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

float biased(Address gates, Address bias, uint gate) {
  return LOAD(X, gates, part_at(gate, LSTM != 0 ? 4 : 3)) +
         load_or_zero(bias, gate * args.units.value + unit);
}
float from_input(uint gate) { return biased(args.input_gates, args.input_bias, gate); }
float from_hidden(uint gate) { return biased(args.hidden_gates, args.hidden_bias, gate); }
float logistic(uint gate) {
  return m_div(1.0, 1.0 + m_exp(-(from_input(gate) + from_hidden(gate))));
}

void run(uint group) {
  if (!locate(group)) return;
  const float state = LOAD(X, args.state, index);
#if LSTM
  const float admit = logistic(0);
  const float retain = logistic(1);
  const float candidate = m_tanh(from_input(2) + from_hidden(2));
  const float emit = logistic(3);
  const float cell = retain * state + admit * candidate;
  STORE(X, args.next_cell, index, cell);
  STORE(X, args.hidden, index, emit * m_tanh(cell));
  const float saved[] = {admit, retain, candidate, emit};
#else
  const float reset = logistic(0);
  const float retain = logistic(1);
  const float recalled = from_hidden(2);
  const float candidate = m_tanh(from_input(2) + reset * recalled);
  STORE(X, args.hidden, index, candidate + retain * (state - candidate));
  const float saved[] = {reset, retain, candidate, state, recalled};
#endif
  [[unroll]] for (uint i = 0; i < saved.length(); ++i) {
    STORE(X, args.saved, part_at(i, saved.length()), saved[i]);
  }
}
