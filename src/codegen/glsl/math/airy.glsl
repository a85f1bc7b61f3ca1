// Airy's function Ai.
#ifndef KEEL_MATH_AIRY_GLSL
#define KEEL_MATH_AIRY_GLSL

#include "codegen/glsl/math.glsl"
#include "codegen/glsl/math/fits/airy.glsl"

float m_airy_ai(float x) {
  if (isinf(x)) return NAN;
  if (abs(x) <= 2.0) return fit_airy(x);
  const float root = m_sqrt(abs(x));
  const float y = m_div(2.0 * abs(x) * root, 3.0);
  const float r = m_div(1.0, y);
  if (x > 0.0) return fit_airy_far(r) * m_rsqrt(root) * m_exp(-y);
  return fma(fit_airy_cos(r), m_cos(y), fit_airy_sin(r) * m_sin(y)) * m_rsqrt(root);
}

#endif
