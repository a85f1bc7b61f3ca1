// The inverse error function, and the normal distribution's quantile and logarithm.
#ifndef KEEL_MATH_NORMAL_GLSL
#define KEEL_MATH_NORMAL_GLSL

#include "codegen/glsl/math/erf.glsl"
#include "codegen/glsl/math/fits/quantile.glsl"

// erfinv(y) / y, from w = -log(1 - y^2), which a caller can work out even where y rounds to 1.
float m_erfinv_ratio(float w) {
  if (w < 5.0) return fit_erfinv(w - 2.5);
  const float root = m_sqrt(w);
  return w == INF ? INF : root * fit_erfinv_tail(m_div(1.0, root) - 0.25);
}

float m_erfinv(float y) { return y * m_erfinv_ratio(-m_log((1.0 - y) * (1.0 + y))); }

float m_ndtri(float p) {
  return (2.0 * p - 1.0) * 1.41421356237310 * m_erfinv_ratio(-m_log(4.0 * p * (1.0 - p)));
}

float m_log_ndtr(float x) {
  const float t = x * 0.70710678118655;
  return x < -1.0 ? m_log(0.5 * m_erfcx_of_positive(-t)) - t * t : m_log1p(-0.5 * m_erfc(t));
}

#endif
