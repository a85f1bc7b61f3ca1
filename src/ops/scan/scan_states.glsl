// What each kind of scan carries along a row, and how it joins two neighbouring stretches.
#include "codegen/glsl/math.glsl"

#define SUM 0
#define PRODUCT 1
#define LOG_SUM_EXP 2
#define MAX 3
#define MIN 4

#define Value VALUE(Y)
// A part of a row can overflow fp32 where no prefix does, so products keep their exponent apart.
#define SCALED (KIND == PRODUCT && IS_REAL(Y))

struct State {
  Value value;
  uint extra;  // an extreme's position, a scaled product's exponent, or the bits of a sum
};

#if IS_REAL(Y)
const uint EXPONENT_BITS = 0x7f800000u;
#define HIGHEST INF
#define LOWEST (-INF)
#define IS_NAN(x) isnan(x)
uvec4 encode_state(State s) { return uvec4(floatBitsToUint(s.value), 0, s.extra, 0); }
State decode_state(uvec4 words) { return State(uintBitsToFloat(words.x), words.z); }
#else
#if IS_WIDE(Y)
#define HIGHEST 0x7fffffffffffffffl
#else
#define HIGHEST 0x7fffffff
#endif
#define LOWEST (-HIGHEST - 1)
#define IS_NAN(x) false
uvec4 encode_state(State s) { return uvec4(unpackInt2x32(int64_t(s.value)), s.extra, 0); }
State decode_state(uvec4 words) { return State(Value(packUint2x32(words.xy)), words.z); }
#endif

const uint STATE_BYTES = 16;
State load_state(Address base, uint i) {
  return decode_state(load_words4(base + uint64_t(i) * STATE_BYTES));
}
void store_state(Address base, uint i, State state) {
  store_words4(base + uint64_t(i) * STATE_BYTES, encode_state(state));
}

#if SCALED
float power_of_two(int exponent) { return uintBitsToFloat(uint(exponent + 127) << 23); }

// Moves the exponent of a normal number to `extra`.
State normalised(float value, int exponent) {
  const uint bits = floatBitsToUint(value);
  const uint field = bits & EXPONENT_BITS;
  if (field == 0 || field == EXPONENT_BITS) return State(value, uint(exponent));
  const int total = clamp(exponent + int(field >> 23) - 127, -(1 << 29), 1 << 29);
  return State(uintBitsToFloat((bits & ~EXPONENT_BITS) | 0x3f800000u), uint(total));
}

State state_of(float value, uint position) { return normalised(value, 0); }

float value_of(State state) {
  const int exponent = clamp(int(state.extra), -252, 252);
  return state.value * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}
#elif KIND == LOG_SUM_EXP
// The state is the greatest element, and the sum of the others' exponentials relative to it. The
// result is thus rounded at its own magnitude only once.
State state_of(float value, uint position) { return State(value, 0); }
float value_of(State state) { return state.value + m_log1p(uintBitsToFloat(state.extra)); }
#else
State state_of(Value value, uint position) { return State(value, KIND >= MAX ? position : 0); }
Value value_of(State state) { return state.value; }
#endif

State identity() {
  if (KIND == MIN) return State(HIGHEST, 0);
  if (KIND == MAX || KIND == LOG_SUM_EXP) return State(LOWEST, 0);
  return State(Value(KIND == PRODUCT), 0);
}

State joined(State a, State b) {
#if KIND == SUM
  return State(a.value + b.value, 0);
#elif SCALED
  return normalised(a.value * b.value, int(a.extra + b.extra));
#elif KIND == PRODUCT
  return State(a.value * b.value, 0);
#elif KIND == LOG_SUM_EXP
  const float high = m_max(a.value, b.value);
  if (isinf(high)) return State(high, 0);
  const vec2 excess =
      uintBitsToFloat(a.value < b.value ? uvec2(b.extra, a.extra) : uvec2(a.extra, b.extra));
  const float scale = m_exp(m_min(a.value, b.value) - high);
  return State(high, floatBitsToUint(fma(1.0 + excess.y, scale, excess.x)));
#else
  // As on the CPU, a NaN beats any number, and the later of two equals wins.
  const bool later = IS_NAN(b.value) || (KIND == MAX ? b.value >= a.value : b.value <= a.value);
  return State(later ? b.value : a.value, later ? b.extra : a.extra);
#endif
}
