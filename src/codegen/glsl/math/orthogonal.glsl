// The classical orthogonal polynomials at x. The degree n is truncated; a negative one gives 0.
// The time is linear in n, so the caller must bound it.
#ifndef KEEL_MATH_ORTHOGONAL_GLSL
#define KEEL_MATH_ORTHOGONAL_GLSL

#include "codegen/glsl/math/inverse.glsl"

// p(0) = 1, p(1) = first, and p(k + 1) = (A(k) p(k) - B(k) p(k - 1)) / C(k), where each factor is
// linear in k: .x + .y * k.
float m_recurrence(float n, float first, vec2 a, vec2 b, vec2 c) {
  if (!(n >= 1.0)) return n > -1.0 ? 1.0 : 0.0;
  float previous = 1.0;
  float current = first;
  for (float k = 1.0; k + 1.0 <= n; ++k) {
    const float next = fma(a.y, k, a.x) * current - fma(b.y, k, b.x) * previous;
    previous = current;
    current = m_div(next, fma(c.y, k, c.x));
  }
  return current;
}

// Of the first to fourth kind: T, U, V and W.
float m_chebyshev(int kind, float x, float n) {
  n = trunc(n);
  if (n > (kind == 1 ? 6.0 : 8.0) && abs(x) < 1.0) {
    const float angle = m_acos(x);
    if (kind == 1) return m_cos(n * angle);
    if (kind == 2) return m_div(m_sin((n + 1.0) * angle), m_sin(angle));
    if (kind == 3) return m_div(m_cos((n + 0.5) * angle), m_cos(0.5 * angle));
    return m_div(m_sin((n + 0.5) * angle), m_sin(0.5 * angle));
  }
  const float first = kind == 1 ? x : x + x + (kind == 2 ? 0.0 : kind == 3 ? -1.0 : 1.0);
  return m_recurrence(n, first, vec2(x + x, 0), vec2(1, 0), vec2(1, 0));
}

// The physicists' for a scale of 2, and the probabilists' for 1.
float m_hermite(float scale, float x, float n) {
  if (n >= 129.0) return NAN;  // as on the CPU
  return m_recurrence(n, scale * x, vec2(scale * x, 0), vec2(0, scale), vec2(1, 0));
}

float m_laguerre(float x, float n) {
  return m_recurrence(n, 1.0 - x, vec2(1.0 - x, 2), vec2(0, 1), vec2(1, 1));
}

float m_legendre(float x, float n) {
  return m_recurrence(n, x, vec2(x, x + x), vec2(0, 1), vec2(1, 1));
}

#endif
