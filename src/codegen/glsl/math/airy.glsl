// Airy's function Ai.
#ifndef KEEL_MATH_AIRY_GLSL
#define KEEL_MATH_AIRY_GLSL

#include "codegen/glsl/math.glsl"
#include "codegen/glsl/math/fits/airy.glsl"

float m_airy_ai(float x) {
  if (isinf(x)) return NAN;
  if (abs(x) <= 2.0) return fit_airy(x);
  if (x > 30.0) return 0.0;
  // y = 2/3 |x|^1.5 is a phase or an exponent, so it needs more bits than the result.
  const float root = m_sqrt(abs(x));
  const vec2 exact_root = vec2(root, m_residual(root, root, abs(x)) * (-0.5 / root));
  const vec2 y =
      m_pair_mul(m_pair_mul(exact_root, vec2(abs(x), 0.0)), vec2(0.66666668653, -1.9868215e-8));
  const float r = m_div(1.0, y.x);
  if (x > 0.0) return fit_airy_far(r) * m_rsqrt(root) * m_pair_exp(-y);
  const vec2 factors = vec2(fit_airy_cos(r), fit_airy_sin(r)) * m_rsqrt(root);
  const vec2 turned = factors * m_cos(y.y) + vec2(factors.y, -factors.x) * m_sin(y.y);
  return fma(turned.x, m_cos(y.x), turned.y * m_sin(y.x));
}

#endif
