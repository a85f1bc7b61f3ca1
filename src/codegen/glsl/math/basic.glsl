// Division, roots, signs and exact products. Part of math.glsl.

#define M_PI 3.14159265358979323846
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.44269504088896340736
#define M_SMALLEST_NORMAL 1.17549435e-38

// Adding this rounds a float below 2^22 to an integer, which the sum's low bits then hold.
#define M_ROUNDER 12582912.0

// These two give NaN if either operand is NaN.
float m_max(float a, float b) { return a > b || isnan(a) ? a : b; }
float m_min(float a, float b) { return a < b || isnan(a) ? a : b; }

// Keeps a NaN x, which GLSL's clamp need not.
float m_clamp(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

float m_copysign(float size, float sign) {
  return uintBitsToFloat(floatBitsToUint(size) & 0x7fffffffu | floatBitsToUint(sign) & 0x80000000u);
}

// 2^n, for n from -126 to 127. Only the low nine bits of n count.
float m_power_of_two(int n) { return intBitsToFloat((n << 23) + 0x3f800000); }

// x * 2^n, for n from -252 to 254.
float m_scale(float x, int n) { return x * m_power_of_two(n >> 1) * m_power_of_two(n - (n >> 1)); }

// a * b - c, with one rounding, for a `c` that is close to the product.
float m_residual(float a, float b, float c) {
#if HAS_FUSED_FMA
  return fma(a, b, -c);
#else
  const vec2 high = uintBitsToFloat(floatBitsToUint(vec2(a, b)) & 0xfffff000u);
  const vec2 low = vec2(a, b) - high;
  return high.x * high.y - c + high.x * low.y + low.x * high.y + low.x * low.y;
#endif
}

#if IS_SOFTWARE
// A processor's own division and square root are correctly rounded.
float m_div(float a, float b) { return a / b; }
float m_sqrt(float x) { return sqrt(x); }
float m_rsqrt(float x) { return 1.0 / sqrt(x); }
#else
// A GPU's are good to a few ULP in a limited range. One Newton step on the exact residual makes
// exact cases exact, and rounds nearly all others correctly.
float m_div(float a, float b) {
  const float scale = abs(b) > 1e37 ? 0.125 : abs(b) < M_SMALLEST_NORMAL ? 16777216.0 : 1.0;
  a *= scale;
  b *= scale;
  const float inverse = 1.0 / b;
  const float rough = a * inverse;
#if !HAS_FUSED_FMA
  // The parts of the exact product would be denormal.
  if (min(abs(a), min(abs(b), abs(rough))) < 1e-28) return rough;
#endif
  const float correction = m_residual(rough, b, a) * inverse;
  // Not so for a zero, whose sign must survive, nor for infinities, whose residual is NaN.
  return abs(correction) < abs(rough) ? rough - correction : rough;
}

float m_sqrt(float x) {
  const bool tiny = x < 1e-24;
  const float scaled = tiny ? x * 18446744073709551616.0 : x;
  const float inverse = inversesqrt(scaled);
  const float rough = scaled * inverse;
  const float root = fma(m_residual(rough, rough, scaled), -0.5 * inverse, rough);
  if (x > 0.0 && x < INF) return tiny ? root * (1.0 / 4294967296.0) : root;
  return x < 0.0 ? NAN : x;
}

float m_rsqrt(float x) {
  const bool tiny = x < M_SMALLEST_NORMAL;
  const float root = inversesqrt(tiny ? x * 16777216.0 : x);
  if (x > 0.0 && x < INF) return tiny ? root * 4096.0 : root;
  return x == 0.0 ? m_copysign(INF, x) : x == INF ? 0.0 : NAN;
}
#endif
