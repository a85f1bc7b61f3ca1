// Bessel functions of order n, which is 0 or 1: a power series near zero, and one in 1 / x beyond.
#ifndef KEEL_MATH_BESSEL_GLSL
#define KEEL_MATH_BESSEL_GLSL

#include "codegen/glsl/math.glsl"
#include "codegen/glsl/math/fits/bessel.glsl"

// J and Y, for x >= 2.
vec2 m_bessel_waves(int n, float x) {
  const float r = m_div(1.0, x);
  const float a = n == 0 ? fit_hankel0_cos(r) : fit_hankel1_cos(r);
  const float b = n == 0 ? fit_hankel0_sin(r) : fit_hankel1_sin(r);
  const vec2 phase = vec2(m_cos(x), m_sin(x));
  return vec2(fma(a, phase.x, b * phase.y), fma(a, phase.y, -b * phase.x)) * m_rsqrt(x);
}

float m_bessel_j_near_zero(int n, float x) { return n == 0 ? fit_j0(x * x) : x * fit_j1(x * x); }
float m_bessel_i_near_zero(int n, float x) { return n == 0 ? fit_i0(x * x) : x * fit_i1(x * x); }

// Halving a tiny x would give a denormal.
float m_log_of_half(float x) { return m_log(x < 1e-30 ? x : 0.5 * x) - (x < 1e-30 ? M_LN2 : 0.0); }

float m_bessel_j(int n, float x) {
  if (abs(x) <= 2.0) return m_bessel_j_near_zero(n, x);
  const float wave = m_bessel_waves(n, abs(x)).x;
  return n == 0 ? wave : m_as_odd(wave, x);
}

float m_bessel_y(int n, float x) {
  if (x > 2.0) return m_bessel_waves(n, x).y;
  if (x == 0.0) return -INF;
  const float rest = n == 0 ? fit_y0(x * x) : m_div(fit_y1(x * x), x);
  return fma(m_log_of_half(x) * (2.0 / M_PI), m_bessel_j_near_zero(n, x), rest);
}

// With `scaled`, times exp(-|x|).
float m_bessel_i(int n, float x, bool scaled) {
  const float size = abs(x);
  if (size <= 8.0) return m_bessel_i_near_zero(n, x) * (scaled ? m_exp(-size) : 1.0);
  const float r = m_div(1.0, size);
  const float series = n == 0 ? fit_i0_far(r) : m_copysign(fit_i1_far(r), x);
  return series * m_rsqrt(size) * (scaled ? 1.0 : m_exp(size));
}

// With `scaled`, times exp(x).
float m_bessel_k(int n, float x, bool scaled) {
  if (x > 2.0) {
    const float r = m_div(1.0, x);
    return (n == 0 ? fit_k0_far(r) : fit_k1_far(r)) * m_rsqrt(x) * (scaled ? 1.0 : m_exp(-x));
  }
  if (x == 0.0) return INF;
  const float singular = m_log_of_half(x) * m_bessel_i_near_zero(n, x);
  const float value = n == 0 ? fit_k0(x * x) - singular : m_div(fit_k1(x * x), x) + singular;
  return scaled ? value * m_exp(x) : value;
}

float m_spherical_bessel_j0(float x) {
  return x == 0.0 ? 1.0 : isinf(x) ? 0.0 : m_div(m_sin(x), x);
}

#endif
