// The hyperbolic functions but for tanh, and their inverses.
#ifndef KEEL_MATH_HYPERBOLIC_GLSL
#define KEEL_MATH_HYPERBOLIC_GLSL

#include "codegen/glsl/math.glsl"

float m_cosh(float x) {
  const float rising = m_exp_shifted(abs(x), -1);
  return abs(x) > 10.0 ? rising : rising + 0.25 / rising;
}

float m_sinh(float x) {
  const float size = abs(x);
  const float z = x * x;
  const float series = fma(fma(fma(2.8e-6, z, 1.0 / 5040.0), z, 1.0 / 120.0), z, 1.0 / 6.0);
  const float rising = m_exp_shifted(size, -1);
  const float large = size > 10.0 ? rising : rising - 0.25 / rising;
  return m_copysign(size < 1.0 ? fma(size * z, series, size) : large, x);
}

float m_asinh(float x) {
  const float size = abs(x);
  if (size > 4096.0) return m_copysign(m_log(size) + M_LN2, x);
  return m_copysign(m_log1p(size + m_div(x * x, 1.0 + m_sqrt(fma(x, x, 1.0)))), x);
}

float m_acosh(float x) {
  if (x > 4096.0) return m_log(x) + M_LN2;
  const float excess = x - 1.0;
  return x < 1.0 ? NAN : m_log1p(excess + m_sqrt(fma(excess, excess, 2.0 * excess)));
}

float m_atanh(float x) {
  const float size = abs(x);
  if (size < 1e-4) return x;
  return m_copysign(0.5 * m_log1p(m_div(2.0 * size, 1.0 - size)), x);
}

#endif
