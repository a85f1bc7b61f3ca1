// Powers, and the arithmetic on pairs that they need. Part of math.glsl.
//
// A pair is a vec2 that stands for x + y, with y much the smaller: about 46 bits in all.

vec2 m_exact_sum(float a, float b) {
  const float sum = a + b;
  const float from_b = sum - a;
  return vec2(sum, (a - (sum - from_b)) + (b - from_b));
}

vec2 m_exact_product(float a, float b) { return vec2(a * b, m_residual(a, b, a * b)); }

vec2 m_pair_add(vec2 a, vec2 b) {
  const vec2 sum = m_exact_sum(a.x, b.x);
  return m_exact_sum(sum.x, sum.y + (a.y + b.y));
}

vec2 m_pair_mul(vec2 a, vec2 b) {
  const vec2 product = m_exact_product(a.x, b.x);
  return vec2(product.x, fma(a.x, b.y, fma(a.y, b.x, product.y)));
}

vec2 m_pair_div(float a, vec2 b) {
  const float inverse = 1.0 / b.x;
  const float rough = a * inverse;
  return vec2(rough, -fma(rough, b.y, m_residual(rough, b.x, a)) * inverse);
}

// log(x) to about 33 bits, for a positive finite x. With s = f / (2 + f), log(1 + f) = 2 atanh(s).
vec2 m_pair_log(float x) {
  float e;
  const float f = m_split_log(x, e);
  const vec2 s = m_pair_div(f, m_exact_sum(2.0, f));
  const vec2 square = m_pair_mul(s, s);
  const vec2 series = m_exact_sum(0.33333334327, fma(square.x, fit_atanh(square.x), -9.9341078e-9));
  const vec2 atanh = m_pair_add(s, m_pair_mul(m_pair_mul(square, s), series));
  return m_pair_add(m_pair_mul(vec2(0.69314718246, -1.9046542e-9), vec2(e, 0.0)), 2.0 * atanh);
}

// The error before the last rounding is a small part of an ULP, so that exact powers come out.
float m_pair_exp(vec2 y) {
  if (!(abs(y.x) < 110.0)) return y.x < 0.0 ? 0.0 : y.x * INF;
  const float n = roundEven(y.x * M_LOG2E);
  const vec2 r = m_exact_sum(fma(n, -M_LN2_HIGH, y.x), fma(n, -(M_LN2_LOW), y.y));
  const vec2 head = m_exact_sum(1.0, r.x);
  const float tail = fma(r.x * r.x, fit_exp(r.x), fma(r.y, head.x, head.y));
  return m_scale(head.x + tail, int(n));
}

float m_pow(float a, float b) {
  const float size = abs(a);
  if (b == 0.0 || a == 1.0 || (size == 1.0 && isinf(b))) return 1.0;
  if (isnan(a) || isnan(b)) return NAN;
  float result;
  if (size == 0.0 || size == INF) {
    result = (size == 0.0) == (b < 0.0) ? INF : 0.0;
  } else {
    if (a < 0.0 && floor(b) != b) return NAN;
    result = m_pair_exp(m_pair_mul(m_pair_log(size), vec2(b, 0.0)));
  }
  const bool odd = abs(b) < 16777216.0 && floor(b) == b && (int(b) & 1) != 0;
  return odd ? m_copysign(result, a) : result;
}
