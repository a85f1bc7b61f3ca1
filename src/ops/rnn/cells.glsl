// The arithmetic of one hidden unit in one step, and its gradient. CELL is a Cell of cell.h.

#include "codegen/glsl/math.glsl"

#define LSTM 0
#define GRU 1
#define TANH 2
#define RELU 3

const uint GATES = CELL == LSTM ? 4 : CELL == GRU ? 3 : 1;

float logistic(float x) { return m_div(1.0, 1.0 + m_exp(-x)); }
float logistic_slope(float y) { return y * (1.0 - y); }
float tanh_slope(float y) { return 1.0 - y * y; }

// The activated gates. A GRU has three, and after them its candidate's term from the hidden state.
vec4 activate(vec4 from_input, vec4 from_hidden) {
  const vec4 sums = from_input + from_hidden;
#if CELL == LSTM
  return vec4(logistic(sums.x), logistic(sums.y), m_tanh(sums.z), logistic(sums.w));
#elif CELL == GRU
  const float reset = logistic(sums.x);
  return vec4(reset, logistic(sums.y), m_tanh(from_input.z + reset * from_hidden.z), from_hidden.z);
#elif CELL == TANH
  return vec4(m_tanh(sums.x), 0, 0, 0);
#else
  return vec4(m_max(sums.x, 0.0), 0, 0, 0);
#endif
}

// The state is an LSTM's cell, and otherwise the hidden state.
float next_state(vec4 gates, float state) {
  if (CELL == LSTM) return gates.y * state + gates.x * gates.z;
  return CELL == GRU ? gates.z + gates.y * (state - gates.z) : gates.x;
}

float hidden_of(vec4 gates, float next) { return CELL == LSTM ? gates.w * m_tanh(next) : next; }

struct Slopes {
  vec4 to_input_gates;
  vec4 to_hidden_gates;
  float to_state;
};

Slopes differentiate(vec4 gates, float state, float next, float from_hidden, float from_cell) {
#if CELL == LSTM
  const float squashed = m_tanh(next);
  const float to_cell = from_hidden * gates.w * tanh_slope(squashed) + from_cell;
  const vec4 to_gates = vec4(
      to_cell * gates.z * logistic_slope(gates.x), to_cell * state * logistic_slope(gates.y),
      to_cell * gates.x * tanh_slope(gates.z), from_hidden * squashed * logistic_slope(gates.w));
  return Slopes(to_gates, to_gates, to_cell * gates.y);
#elif CELL == GRU
  const float to_candidate = from_hidden * (1.0 - gates.y) * tanh_slope(gates.z);
  const vec2 to_switches = vec2(to_candidate * gates.w * logistic_slope(gates.x),
                                from_hidden * (state - gates.z) * logistic_slope(gates.y));
  return Slopes(vec4(to_switches, to_candidate, 0), vec4(to_switches, to_candidate * gates.x, 0),
                from_hidden * gates.y);
#else
  const float to_sum =
      CELL == TANH ? from_hidden * tanh_slope(gates.x) : (gates.x <= 0.0 ? 0.0 : from_hidden);
  return Slopes(vec4(to_sum, 0, 0, 0), vec4(to_sum, 0, 0, 0), 0.0);
#endif
}
