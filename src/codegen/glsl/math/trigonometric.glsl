// Sine, cosine and tangent, for arguments of any size. Part of math.glsl.

// 32 bits of 2/pi, starting `first` bits after the point.
uint m_two_over_pi_bits(int first) {
  const uint words[9] = {0u,          0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u,
                         0xdb629599u, 0x3c439041u, 0xfe5163abu, 0u};
  const int word = (first + 32) >> 5;
  const int shift = first & 31;
  return words[word] << shift | words[word + 1] >> 1 >> (31 - shift);
}

// Payne and Hanek's reduction: x * 2/pi modulo 4 in fixed point, from only those bits of 2/pi that
// reach it.
float m_reduce_large_angle(float x, out int quadrant) {
  const uint bits = floatBitsToUint(x);
  const uint64_t mantissa = uint64_t(bits & 0x7fffffu | 0x800000u);
  const int first = int(bits >> 23) - 152;
  const uint64_t turns = (mantissa * m_two_over_pi_bits(first) << 32) +
                         mantissa * m_two_over_pi_bits(first + 32) +
                         (mantissa * m_two_over_pi_bits(first + 64) >> 32);
  quadrant = int((turns + (1ul << 61)) >> 62);
  const int64_t fraction = int64_t(turns << 2);
  const float high = float(int(fraction >> 40)) * (1.0 / 16777216.0);
  const float middle = float(int(fraction >> 16) & 0xffffff) * (1.0 / 281474976710656.0);
  const float low = float(int(fraction) & 0xffff) * (1.0 / 18446744073709551616.0);
  const float part = high + middle + low;
  return x < INF ? fma(part, M_PI / 2.0 - 1.0, part) : NAN;
}

// Finds the quadrant, and returns r within pi/4 of zero, such that |x| = quadrant * pi/2 + r.
float m_reduce_angle(float x, out int quadrant) {
  x = abs(x);
  if (x > 12000.0) return m_reduce_large_angle(x, quadrant);
  const float rounded = fma(x, 2.0 / M_PI, M_ROUNDER);
  const float n = rounded - M_ROUNDER;
  quadrant = floatBitsToInt(rounded);
  // The first three parts of pi/2 have eleven bits each, so their products with n are exact.
  x = fma(n, -4.837512969970703e-4, fma(n, -1.5703125, x));
  return fma(n, -2.5633440682570896e-12, fma(n, -7.549533620476723e-8, x));
}

// sin(quadrant * pi/2 + r)
float m_sin_reduced(float r, int quadrant) {
  const float square = r * r;
  const float sine = fma(r * square, fit_sin(square), r);
  const float cosine = fma(square, fit_cos(square), 1.0);
  const float size = (quadrant & 1) == 0 ? sine : cosine;
  return uintBitsToFloat(floatBitsToUint(size) ^ uint(quadrant & 2) << 30);
}

// An odd function's value at x, from its value at |x|.
float m_as_odd(float value, float x) {
  return uintBitsToFloat(floatBitsToUint(value) ^ floatBitsToUint(x) & 0x80000000u);
}

float m_sin(float x) {
  int quadrant;
  const float r = m_reduce_angle(x, quadrant);
  return m_as_odd(m_sin_reduced(r, quadrant), x);
}

float m_cos(float x) {
  int quadrant;
  const float r = m_reduce_angle(x, quadrant);
  return m_sin_reduced(r, quadrant + 1);
}

float m_tan(float x) {
  int quadrant;
  const float r = m_reduce_angle(x, quadrant);
  const float tangent = fma(r * r * r, fit_tan(r * r), r);
  return m_as_odd((quadrant & 1) == 0 ? tangent : m_div(-1.0, tangent), x);
}
