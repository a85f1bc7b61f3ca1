// The gamma function's relatives.
#ifndef KEEL_MATH_GAMMA_GLSL
#define KEEL_MATH_GAMMA_GLSL

#include "codegen/glsl/math/erf.glsl"
#include "codegen/glsl/math/fits/gamma.glsl"

// sin(pi x), exactly zero at the integers.
float m_sin_pi(float x) {
  const float whole = roundEven(x);
  const float sine = m_sin(M_PI * (x - whole));
  return floor(0.5 * whole) == 0.5 * whole ? sine : -sine;
}

// lgamma(x) - ((x - 1/2) log(x) - x + log(2 pi) / 2), for x >= 8.
float m_stirling_rest(float x) {
  const float r = m_div(1.0, x);
  return r * fma(fma(r * r, 1.0 / 1260.0, -1.0 / 360.0), r * r, 1.0 / 12.0);
}

float m_lgamma_of_positive(float x) {
  if (x >= 8.0) return fma(x - 0.5, m_log(x) - 1.0, m_stirling_rest(x) + 0.41893853320467);
  if (x < 1.0) return x * (x - 1.0) * fit_lgamma(x - 1.0) - m_log(x);
  float product = 1.0;
  for (int i = 0; i < 5 && x > 3.0; ++i) product *= --x;
  return fma((x - 1.0) * (x - 2.0), fit_lgamma(x - 2.0), m_log(product));
}

float m_lgamma(float x) {
  if (isinf(x)) return INF;
  const float direct = m_lgamma_of_positive(abs(x));
  if (x > -1e-8) return direct;
  return m_log(m_div(M_PI, abs(x * m_sin_pi(x)))) - direct;
}

float m_digamma(float x) {
  if (x == 0.0) return m_copysign(INF, -x);
  float sum = 0.0;
  if (x < 0.0) {
    if (floor(x) == x) return NAN;
    sum = m_div(M_PI, m_tan(M_PI * (x - roundEven(x))));
    x = 1.0 - x;
  }
  for (int i = 0; i < 6 && x < 6.0; ++i) sum += m_div(1.0, x++);
  const float r = m_div(1.0, x);
  const float z = r * r;
  const float series = fma(fma(fma(z, -1.0 / 240.0, 1.0 / 252.0), z, -1.0 / 120.0), z, 1.0 / 12.0);
  return m_log(x) - fma(z, series, 0.5 * r) - sum;
}

// Nine terms of the sum, and Euler and Maclaurin's formula for the rest.
float m_zeta_of_positive(float s, float q) {
  float sum = 0.0;
  float term;
  [[dont_unroll]] for (int k = 0; k < 10; ++k) {
    term = m_pow(q + float(k), -s);
    sum += k < 9 ? term : 0.5 * term;
  }
  if (term == 0.0) return sum;
  const float end = q + 9.0;
  const float r = m_div(1.0, end);
  const float bernoulli[5] = {1.0 / 12.0, -1.0 / 720.0, 1.0 / 30240.0, -1.0 / 1209600.0,
                              1.0 / 47900160.0};
  float tail = m_div(end, s - 1.0);
  float rising = s * r;
  [[unroll]] for (int k = 0; k < 5; ++k) {
    tail = fma(bernoulli[k], rising, tail);
    rising *= (s + float(2 * k + 1)) * (s + float(2 * k + 2)) * r * r;
  }
  return fma(term, tail, sum);
}

// Hurwitz's. The terms below zero are the difference of two more such sums.
float m_zeta(float s, float q) {
  if (s <= 1.0) return s == 1.0 ? INF : NAN;
  if (!(q <= 0.0)) return m_zeta_of_positive(s, q);
  if (floor(q) == q) return INF;
  if (floor(s) != s) return NAN;
  const float below = m_zeta_of_positive(s, ceil(q) - q) - m_zeta_of_positive(s, 1.0 - q);
  return m_zeta_of_positive(s, q - floor(q)) + (floor(0.5 * s) == 0.5 * s ? below : -below);
}

// log(x / a) - (x - a) / a, without the cancellation near x = a.
float m_log_excess(float a, float x) {
  const float d = m_div(x - a, a);
  return abs(d) < 0.29 ? d * d * fit_log(d) : m_log(m_div(x, a)) - d;
}

// x^a exp(-x) / gamma(a + 1)
float m_gamma_weight(float a, float x) {
  if (a < 8.0) return m_exp(a * m_log(x) - x - m_lgamma_of_positive(a + 1.0));
  return m_exp(fma(a, m_log_excess(a, x), -m_stirling_rest(a))) * m_rsqrt(a) * 0.39894228040143;
}

// Temme's expansion, for a large `a` and an x near it, where the other two methods are slow.
vec2 m_incomplete_gamma_near_peak(float a, float x) {
  const float excess = m_log_excess(a, x);
  const float eta = m_copysign(m_sqrt(-2.0 * excess), x - a);
  const float r = m_div(1.0, a);
  const float c0 =
      fma(fma(fma(fma(eta, 1.0 / 2835.0, 1.0 / 864.0), eta, -2.0 / 135.0), eta, 1.0 / 12.0), eta,
          -1.0 / 3.0);
  const float c1 = fma(fma(eta, 1.0 / 378.0, -1.0 / 288.0), eta, -1.0 / 540.0);
  const float rest =
      m_exp(a * excess) * m_sqrt(r) * 0.39894228040143 * fma(fma(r, 25.0 / 6048.0, c1), r, c0);
  const float tail = 0.5 * m_erfc(m_sqrt(-a * excess)) + (x < a ? -rest : rest);
  return x < a ? vec2(tail, 1.0 - tail) : vec2(1.0 - tail, tail);
}

// The regularised lower and upper incomplete gamma functions.
vec2 m_incomplete_gamma(float a, float x) {
  if (!(a >= 0.0 && x >= 0.0) || (a == x && (a == 0.0 || a == INF))) return vec2(NAN);
  if (a == 0.0 || x == INF) return vec2(1, 0);
  if (x == 0.0 || a == INF) return vec2(0, 1);
  if (a > 50.0 && abs(x - a) < 0.28 * a) return m_incomplete_gamma_near_peak(a, x);
  const float weight = m_gamma_weight(a, x);
  if (x < a + 1.0) {
    float sum = 1.0;
    for (float k = 64.0; k > 0.0; --k) sum = fma(sum, m_div(x, a + k), 1.0);
    return vec2(weight * sum, 1.0 - weight * sum);
  }
  if (weight == 0.0) return vec2(1, 0);
  // Legendre's continued fraction, from the bottom up.
  float fraction = 0.0;
  for (float k = 40.0; k > 0.0; --k)
    fraction = m_div(k * (a - k), x - a + 2.0 * k + 1.0 + fraction);
  const float upper = m_div(a * weight, x - a + 1.0 + fraction);
  return vec2(1.0 - upper, upper);
}

#endif
