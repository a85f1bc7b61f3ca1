// The conversions that GLSL lacks or leaves undefined. A double is held as its bits, since not
// every GPU has the type.
#ifndef KEEL_CASTS_GLSL
#define KEEL_CASTS_GLSL

// Out of range, these give what x86 gives.
int real_to_int(float x) { return abs(x) < 2147483648.0 ? int(x) : int(0x80000000u); }
int64_t real_to_wide(float x) {
  return abs(x) < 9223372036854775808.0 ? int64_t(x) : int64_t(1ul << 63);
}
int64_t real_to_u64(float x) { return x >= 0.0 ? int64_t(uint64_t(x)) : real_to_wide(x); }

// The same value, of which the driver can prove nothing. Unlike an XOR, two of these never cancel.
float opaque(float x) { return uintBitsToFloat(floatBitsToUint(x) | opaque_zero); }
vec2 opaque(vec2 z) { return vec2(opaque(z.x), opaque(z.y)); }
// Nor can it prove that this equals opaque() of the same value.
float opaque_apart(float x) { return uintBitsToFloat(floatBitsToUint(x) + opaque_zero); }
vec2 opaque_apart(vec2 z) { return vec2(opaque_apart(z.x), opaque_apart(z.y)); }

// By the bits, so that a denormal is true on a device that flushes them.
int real_to_bool(float x) { return int(floatBitsToUint(x) << 1 != 0); }

int highest_bit(uint64_t x) {
  const uint high = uint(x >> 32);
  return high != 0 ? 32 + findMSB(high) : findMSB(uint(x));
}

// x / 2^shift, to nearest even, for a shift from 1 to 63.
uint64_t shift_and_round(uint64_t x, int shift) {
  const uint64_t kept = x >> shift;
  const uint64_t rest = x - (kept << shift);
  return kept + uint64_t(rest + (kept & 1ul) > 1ul << (shift - 1));
}

// magnitude * 2^exponent, which must be zero or a normal double.
int64_t make_f64(bool negative, uint64_t magnitude, int exponent) {
  const uint64_t sign = uint64_t(negative) << 63;
  if (magnitude == 0) return int64_t(sign);
  const int top = highest_bit(magnitude);
  const uint64_t digits = top > 52 ? shift_and_round(magnitude, top - 52) : magnitude << (52 - top);
  return int64_t(sign | (uint64_t(top + exponent + 1022) << 52) + digits);
}

int64_t wide_to_f64(int64_t x) { return make_f64(x < 0, uint64_t(x < 0 ? -x : x), 0); }
int64_t u64_to_f64(int64_t x) { return make_f64(false, uint64_t(x), 0); }

int64_t real_to_f64(float x) {
  const uint bits = floatBitsToUint(x);
  const int exponent = int(bits >> 23 & 0xffu);
  const uint64_t fraction = bits & 0x7fffffu;
  if (exponent == 255) return int64_t(uint64_t(bits >> 31) << 63 | 0x7fful << 52 | fraction << 29);
  return make_f64(bits >> 31 != 0, exponent == 0 ? fraction : fraction | 0x800000ul,
                  max(exponent, 1) - 150);
}

int f64_exponent(int64_t bits) { return int(uint(bits >> 52) & 0x7ffu) - 1023; }
uint64_t f64_digits(int64_t bits) { return uint64_t(bits) & (1ul << 52) - 1 | 1ul << 52; }

float f64_to_real(int64_t bits) {
  const int exponent = f64_exponent(bits);
  const int biased = max(exponent + 126, 0);
  const int shift = min(29 + biased - (exponent + 126), 63);
  uint result = (uint(biased) << 23) + uint(shift_and_round(f64_digits(bits), shift));
  if (exponent > 127) result = exponent == 1024 && bits << 12 != 0 ? 0x7fc00000u : 0x7f800000u;
  return uintBitsToFloat(result | uint(bits < 0) << 31);
}

// Exact for every double whose integer part fits int64 or uint64.
int64_t f64_to_wide(int64_t bits) {
  const int exponent = f64_exponent(bits);
  if (exponent < 0) return int64_t(0);
  if (exponent > 63) return int64_t(1ul << 63);
  const uint64_t digits = f64_digits(bits);
  const int64_t size =
      int64_t(exponent > 52 ? digits << (exponent - 52) : digits >> (52 - exponent));
  return bits < 0 ? -size : size;
}

#endif
