// Exponentials, and the functions made of one. Part of math.glsl.

// log(2) in two parts. The first is so short that its product with any exponent is exact.
#define M_LN2_HIGH 0.693359375
#define M_LN2_LOW -2.12194440e-4

// exp(r) - 1, for |r| up to log(2) / 2.
float m_expm1_near_zero(float r) { return fma(r * r, fit_exp(r), r); }

// Finds n, and returns p, such that exp(x) = 2^n * (1 + p).
float m_split_exp(float x, out int n) {
  const float rounded = fma(x, M_LOG2E, M_ROUNDER);
  const float whole = rounded - M_ROUNDER;
  n = floatBitsToInt(rounded) - floatBitsToInt(M_ROUNDER);
  return m_expm1_near_zero(fma(whole, -(M_LN2_LOW), fma(whole, -M_LN2_HIGH, x)));
}

// exp(x) * 2^shift, which stays right where exp(x) alone would overflow.
float m_exp_shifted(float x, int shift) {
  int n;
  const float p = m_split_exp(m_clamp(x, -140.0, 140.0), n);
  return m_scale(1.0 + p, n + shift);
}

float m_exp(float x) { return m_exp_shifted(x, 0); }

float m_exp2(float x) {
  x = m_clamp(x, -160.0, 160.0);
  const float rounded = x + M_ROUNDER;
  const float p = m_expm1_near_zero((x - (rounded - M_ROUNDER)) * M_LN2);
  return m_scale(1.0 + p, floatBitsToInt(rounded) - floatBitsToInt(M_ROUNDER));
}

float m_expm1(float x) {
  int n;
  const float p = m_split_exp(m_clamp(x, -20.0, 89.0), n);
  const float half_power = m_power_of_two(n - 1);
  return m_copysign(n == 0 ? p : 2.0 * fma(half_power, p, half_power - 0.5), x);
}

// 1 + exp(x), for x from -87 to 89. It is cheaper than m_exp, and overflows from 88.4 on.
float m_one_plus_exp(float x) {
  int n;
  const float p = m_split_exp(x, n);
  return fma(1.0 + p, m_power_of_two(n), 1.0);
}

float m_sigmoid(float x) { return 1.0 / m_one_plus_exp(m_clamp(-x, -20.0, 89.0)); }

float m_tanh(float x) {
  const float size = abs(x) > 10.0 ? 10.0 : abs(x);
  const float square = size * size;
  const float small = fma(size * square, fit_tanh(square), size);
  const float large = fma(-2.0, 1.0 / m_one_plus_exp(size + size), 1.0);
  return m_copysign(size < 0.6 ? small : large, x);
}
