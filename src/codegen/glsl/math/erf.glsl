// The error function and its relatives.
#ifndef KEEL_MATH_ERF_GLSL
#define KEEL_MATH_ERF_GLSL

#include "codegen/glsl/math.glsl"
#include "codegen/glsl/math/fits/erf.glsl"

// GLSL's exp2 will do: its error grows with the argument, but far more slowly than its value falls.
float m_erf(float x) {
  const float small = abs(x) * (1.0 + fit_erf(x * x));
  const float large = 1.0 - exp2(fit_log2_erfc(min(abs(x), 4.0)));
  return m_copysign(abs(x) >= 1.0 ? large : small, x);
}

// exp(x^2) erfc(x), for x >= 0.
float m_erfcx_of_positive(float x) {
  if (x > 1e8) return m_div(0.56418958354776, x);
  const float p = fit_erfcx(m_div(x - 2.0, x + 2.0));
  // (1 + p) / (1 + 2x), with neither sum rounded.
  const vec2 inverse = m_pair_div(1.0, m_exact_sum(1.0, x + x));
  return inverse.x + fma(p, inverse.x, fma(p, inverse.y, inverse.y));
}

float m_erfc(float x) {
  const float size = abs(x) > 11.0 ? 11.0 : abs(x);
  const float tail = m_erfcx_of_positive(size) * m_pair_exp(-m_exact_product(size, size));
  return x < 0.0 ? 2.0 - tail : tail;
}

float m_erfcx(float x) {
  const float tail = m_erfcx_of_positive(abs(x));
  return x < 0.0 ? 2.0 * m_pair_exp(m_exact_product(x, x)) - tail : tail;
}

#endif
