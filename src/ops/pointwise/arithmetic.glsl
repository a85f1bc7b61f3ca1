// The arithmetic operators that need more than an expression.
#ifndef KEEL_POINTWISE_ARITHMETIC_GLSL
#define KEEL_POINTWISE_ARITHMETIC_GLSL

#include "codegen/glsl/math.glsl"
#include "ops/pointwise/integers.glsl"

// GLSL leaves the sign of a zero result open.
float round_to_zero(float a) { return m_copysign(trunc(a), a); }
float round_to_even(float a) { return m_copysign(roundEven(a), a); }

// C's fmod, which is exact: long division of the mantissas, eight bits at a time.
float remainder_to_zero(float a, float b) {
  const uvec2 bits = floatBitsToUint(vec2(a, b)) & 0x7fffffffu;
  if (bits.x >= 0x7f800000u || bits.y == 0u || isnan(b)) return NAN;
  if (bits.x < bits.y) return a;
  const ivec2 exponents = max(ivec2(bits >> 23), 1);
  const uvec2 mantissas = bits - (uvec2(exponents - 1) << 23);
  uint rest = mantissas.x % mantissas.y;
  for (int left = exponents.x - exponents.y; left > 0; left -= 8) {
    rest = (rest << min(left, 8)) % mantissas.y;
  }
  return m_copysign(m_scale(float(rest), exponents.y - 150), a);
}

float remainder_down(float a, float b) {
  const float rest = remainder_to_zero(a, b);
  return rest != 0.0 && (rest < 0.0) != (b < 0.0) ? rest + b : rest;
}

// Python's //, which agrees with its % where floor(a / b) would not.
float divide_down(float a, float b) {
  if (b == 0.0) return m_div(a, b);
  const float rest = remainder_to_zero(a, b);
  float whole = m_div(a - rest, b);
  if (rest != 0.0 && (rest < 0.0) != (b < 0.0)) whole -= 1.0;
  if (whole == 0.0) return m_as_odd(m_copysign(0.0, a), b);
  return whole - floor(whole) > 0.5 ? floor(whole) + 1.0 : floor(whole);
}

float hypotenuse(float a, float b) {
  if (isinf(a) || isinf(b)) return INF;
  const float larger = max(abs(a), abs(b));
  const int shift = larger > 1e18 ? 70 : larger < 1e-12 ? -90 : 0;
  const vec2 sides = vec2(a, b) * m_power_of_two(-shift);
  return m_sqrt(fma(sides.x, sides.x, sides.y * sides.y)) * m_power_of_two(shift);
}

float log_add_exp(float a, float b) {
  return isinf(a) && a == b ? a : m_max(a, b) + m_log1p(m_exp(-abs(a - b)));
}

float log_add_exp2(float a, float b) {
  return isinf(a) && a == b ? a : fma(m_log1p(m_exp2(-abs(a - b))), M_LOG2E, m_max(a, b));
}

float times_power_of_two(float a, float b) {
  if (!(abs(b) < INF) || floor(b) != b) return a * m_exp2(b);
  const int n = int(clamp(b, -300.0, 300.0));
  return m_scale(m_scale(a, n / 2), n - n / 2);
}

// C's frexp.
vec2 mantissa_and_exponent(float a) {
  int bits = floatBitsToInt(a) & 0x7fffffff;
  if (bits == 0 || bits >= 0x7f800000) return vec2(a, 0.0);
  if (bits < 0x800000) bits = floatBitsToInt(float(bits)) - (149 << 23);
  const float mantissa = intBitsToFloat(bits & 0x7fffff | 0x3f000000);
  return vec2(m_copysign(mantissa, a), float((bits >> 23) - 126));
}

// The encoding next to `from` on the way to `to`, in a format whose sign bit is `sign`.
uint next_encoding(uint from, uint to, uint sign) {
  if (from == to || (from | to) == sign) return to;
  if ((from & ~sign) == 0u) return to & sign | 1u;
  return ((from ^ to) & sign) == 0u && from < to ? from + 1u : from - 1u;
}

#define NEXT_AFTER(X, a, b)                                                      \
  (isnan(a) || isnan(b) ? NAN                                                    \
                        : decode_##X(next_encoding(encode_##X(a), encode_##X(b), \
                                                   encode_##X(m_copysign(0.0, -1.0)))))

#endif
