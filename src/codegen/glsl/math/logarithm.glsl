// Logarithms. Part of math.glsl.

// Finds e, and returns f, such that a positive finite x = 2^e * (1 + f), where 1 + f lies between
// sqrt(1/2) and sqrt(2). Denormals go through an integer, since arithmetic may flush them.
float m_split_log(float x, out float e) {
  int bits = floatBitsToInt(x);
  if (bits < 0x800000) bits = floatBitsToInt(float(bits)) - (149 << 23);
  const int exponent = (bits - 0x3f3504f3) >> 23;
  e = float(exponent);
  return intBitsToFloat(bits - (exponent << 23)) - 1.0;
}

float m_log1p_near_zero(float f) { return fma(f * f, fit_log(f), f); }

// `ordinary` if x is positive and finite, and otherwise what every logarithm gives.
float m_finish_log(float x, float ordinary) {
  const uint bits = floatBitsToUint(x);
  if (bits - 1u < 0x7f7fffffu) return ordinary;
  return bits << 1 == 0u ? -INF : x == INF ? INF : NAN;
}

float m_log(float x) {
  float e;
  const float p = m_log1p_near_zero(m_split_log(x, e));
  return m_finish_log(x, fma(e, M_LN2_HIGH, fma(e, M_LN2_LOW, p)));
}

float m_log2(float x) {
  float e;
  const float p = m_log1p_near_zero(m_split_log(x, e));
  return m_finish_log(x, e + fma(p, M_LOG2E - 1.0, p));
}

float m_log10(float x) {
  float e;
  const float p = m_log1p_near_zero(m_split_log(x, e));
  return m_finish_log(x, fma(e, 0.30078125, fma(e, 2.48745663981e-4, p * 0.43429448190325)));
}

float m_log1p(float x) {
  const float sum = 1.0 + x;
  // The second term makes up for what the sum lost.
  if (sum > 0.0 && sum < 1e30) return sum == 1.0 ? x : m_log(sum) + (x - (sum - 1.0)) / sum;
  return m_log(sum);
}
