// The reciprocal of a float64, from its bits to the correctly rounded result's. GradScaler takes
// one in every step, and most GPUs have no float64 arithmetic.
#ifndef KEEL_POINTWISE_FLOAT64_GLSL
#define KEEL_POINTWISE_FLOAT64_GLSL

int64_t reciprocal_of_float64(int64_t bits) {
  const int64_t one = 1l << 52, infinity = 0x7ffl << 52;
  const int64_t sign = bits & (1l << 63), size = bits ^ sign;
  if (size > infinity) return bits;
  if (size == infinity) return sign;
  if (size < one >> 3) return sign | infinity;

  int exponent = max(int(size >> 52), 1);
  int64_t mantissa = size - (int64_t(exponent - 1) << 52);
  for (; mantissa < one; mantissa <<= 1) --exponent;

  // 2^106 / mantissa has one bit more than the result, and cannot lie halfway between two.
  int64_t quotient = 0;
  int64_t rest = one;
  for (int bit = 0; bit < 55; ++bit) {
    const bool fits = rest >= mantissa;
    quotient = 2 * quotient + int64_t(fits);
    rest = 2 * (fits ? rest - mantissa : rest);
  }
  exponent = 2045 - exponent;
  if (exponent > 2046) return sign | infinity;
  const int dropped = 1 + max(1 - exponent, 0);
  return sign | (int64_t(max(exponent - 1, 0)) << 52) + ((quotient >> (dropped - 1)) + 1 >> 1);
}

#endif
