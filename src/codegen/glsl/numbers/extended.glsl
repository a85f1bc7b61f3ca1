// Floating point in integers, with 64 bits of digits and a range that nothing leaves. float64 is
// built on it. A result's lowest bit is set if any below it would be, so that rounding it to a
// float64 afterwards is correct. There is no infinity or NaN.

// The value is digits * 2^(exponent - 63). The top digit is 1, unless all are 0.
struct Extended {
  uint64_t digits;
  int exponent;
  bool negative;
};

const int E_ZERO_EXPONENT = -1000000;
const Extended E_ONE = Extended(1ul << 63, 0, false);

Extended e_normal(bool negative, uint64_t digits, int exponent) {
  if (digits == 0) return Extended(0ul, E_ZERO_EXPONENT, negative);
  const int shift = 63 - highest_bit(digits);
  return Extended(digits << shift, exponent - shift, negative);
}

Extended e_int(int n) { return e_normal(n < 0, uint64_t(abs(n)), 63); }
Extended e_neg(Extended a) { return Extended(a.digits, a.exponent, !a.negative); }
Extended e_abs(Extended a) { return Extended(a.digits, a.exponent, false); }
Extended e_scale(Extended a, int power) {
  return Extended(a.digits, a.exponent + power, a.negative);
}

// Whether |a| < |b|.
bool e_smaller(Extended a, Extended b) {
  return a.exponent < b.exponent || a.exponent == b.exponent && a.digits < b.digits;
}

uint64_t e_shifted(uint64_t digits, int shift) {
  const int most = min(shift, 63);
  const uint64_t kept = digits >> most;
  return kept | uint64_t(kept << most != digits);
}

// From the bits of a finite float64.
Extended e_of(int64_t bits) {
  const int exponent = f64_exponent(bits);
  const uint64_t digits = exponent == -1023 ? uint64_t(bits) << 12 >> 12 : f64_digits(bits);
  return e_normal(bits < 0, digits, max(exponent, -1022) + 11);
}

// To the bits of the nearest float64.
int64_t e_round(Extended a) {
  const int biased = a.exponent + 1023;
  const uint64_t digits = shift_and_round(e_shifted(a.digits, 9 + max(1 - biased, 0)), 2);
  const uint64_t size =
      biased >= 2047 ? 0x7fful << 52 : (uint64_t(max(biased - 1, 0)) << 52) + digits;
  return int64_t(size | uint64_t(a.negative) << 63);
}

// The nearest integer, for a size below 2^30.
int e_nearest(Extended a) {
  const int size = a.exponent < -1 ? 0 : int(uint(a.digits >> (62 - a.exponent)) + 1 >> 1);
  return a.negative ? -size : size;
}

Extended e_add(Extended a, Extended b) {
  const bool swaps = e_smaller(a, b);
  const int exponent = max(a.exponent, b.exponent);
  const uint64_t larger = e_shifted(swaps ? b.digits : a.digits, 1);
  const uint64_t smaller = e_shifted(swaps ? a.digits : b.digits, 1 + abs(a.exponent - b.exponent));
  const uint64_t sum = a.negative == b.negative ? larger + smaller : larger - smaller;
  const bool negative = sum == 0 ? a.negative && b.negative : swaps ? b.negative : a.negative;
  return e_normal(negative, sum, exponent + 1);
}

Extended e_sub(Extended a, Extended b) { return e_add(a, e_neg(b)); }

// The upper 64 bits of the product.
uint64_t e_high_product(uint64_t a, uint64_t b) {
  const uint64_t low_a = a & 0xfffffffful, low_b = b & 0xfffffffful;
  const uint64_t first = (a >> 32) * low_b + (low_a * low_b >> 32);
  const uint64_t second = low_a * (b >> 32) + (first & 0xfffffffful);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

Extended e_mul(Extended a, Extended b) {
  const uint64_t digits = e_high_product(a.digits, b.digits) | uint64_t(a.digits * b.digits != 0);
  return e_normal(a.negative != b.negative, digits, a.exponent + b.exponent + 1);
}

// By long division. The divisor is not zero.
Extended e_div(Extended a, Extended b) {
  const uint64_t divisor = b.digits >> 1;
  uint64_t rest = a.digits >> 1;
  uint64_t digits = 0;
  [[dont_unroll]] for (int bit = 0; bit < 64; ++bit) {
    const bool fits = rest >= divisor;
    digits = digits << 1 | uint64_t(fits);
    rest = (fits ? rest - divisor : rest) << 1;
  }
  return e_normal(a.negative != b.negative, digits | uint64_t(rest != 0), a.exponent - b.exponent);
}

// Quicker, and short of as many low bits as the positive divisor has.
Extended e_div(Extended a, int divisor) {
  return e_normal(a.negative, a.digits / uint64_t(divisor), a.exponent);
}

// Of the size, one bit at a time.
Extended e_sqrt(Extended a) {
  uint64_t unused = (a.exponent & 1) != 0 ? a.digits : a.digits >> 1;
  uint64_t rest = 0;
  uint64_t root = 0;
  [[dont_unroll]] for (int bit = 0; bit < 62; ++bit) {
    // Four times the rest can take 65 bits.
    const bool carries = rest >> 62 != 0;
    const uint64_t trial = root << 2 | 1ul;
    rest = rest << 2 | unused >> 62;
    unused <<= 2;
    const bool fits = carries || rest >= trial;
    root = root << 1 | uint64_t(fits);
    if (fits) rest -= trial;
  }
  return e_normal(false, root << 2 | uint64_t(rest != 0), a.exponent >> 1);
}
