// Elementary functions of Extended numbers, from their series. They are good to about 60 bits, so
// no fitted coefficient is needed.

const Extended E_PI = Extended(0xc90fdaa22168c235ul, 1, false);
const Extended E_LN2 = Extended(0xb17217f7d1cf79acul, -1, false);
const Extended E_LN2_HIGH = Extended(0xb17217f7d1c00000ul, -1, false);
const Extended E_LN2_LOW = Extended(0xf79abc9e3b39803ful, -45, false);
const Extended E_LOG2E = Extended(0xb8aa3b295c17f0bcul, 0, false);
const Extended E_LOG10E = Extended(0xde5bd8a937287195ul, -2, false);
const Extended E_INVERSE_ROOT_PI = Extended(0x906eba8214db688dul, -1, false);

// exp(x) - 1, for a size up to 1/2.
Extended e_expm1_near_zero(Extended x) {
  Extended sum = E_ONE;
  [[dont_unroll]] for (int k = 17; k >= 2; --k)
    sum = e_add(E_ONE, e_div(e_mul(x, sum), k));
  return e_mul(x, sum);
}

// Gives the power of two n nearest to exp(x), and returns exp(x) / 2^n - 1.
Extended e_exp_parts(Extended x, out int power) {
  x.exponent = min(x.exponent, 12);  // that is far outside float64's range already
  power = e_nearest(e_mul(x, E_LOG2E));
  const Extended n = e_int(power);
  return e_expm1_near_zero(e_sub(e_sub(x, e_mul(n, E_LN2_HIGH)), e_mul(n, E_LN2_LOW)));
}

Extended e_exp(Extended x) {
  int power;
  const Extended rest = e_exp_parts(x, power);
  return e_scale(e_add(E_ONE, rest), power);
}

Extended e_expm1(Extended x) {
  int power;
  const Extended rest = e_exp_parts(x, power);
  return power == 0 ? rest : e_sub(e_scale(e_add(E_ONE, rest), power), E_ONE);
}

// atan(z), or atanh(z), for a size up to 0.2.
Extended e_odd_series(Extended z, bool hyperbolic) {
  Extended square = e_mul(z, z);
  square.negative = !hyperbolic;
  Extended sum = e_int(0);
  [[dont_unroll]] for (int k = 27; k >= 1; k -= 2)
    sum = e_add(e_div(E_ONE, k), e_mul(square, sum));
  return e_mul(z, sum);
}

// log(1 + excess), where `x` is that positive sum.
Extended e_log(Extended x, Extended excess) {
  const int power = x.exponent + int(x.digits > 0xb504f333f9de6484ul);  // the root of two
  const Extended near_one = e_scale(x, -power);
  const Extended z = e_div(power == 0 ? excess : e_sub(near_one, E_ONE), e_add(near_one, E_ONE));
  return e_add(e_mul(e_int(power), E_LN2), e_scale(e_odd_series(z, true), 1));
}

Extended e_log(Extended x) { return e_log(x, e_sub(x, E_ONE)); }
Extended e_log1p(Extended x) { return e_log(e_add(E_ONE, x), x); }

// sin(quadrant * pi/2 + r), for a size of r up to pi/4.
Extended e_sin_reduced(Extended r, int quadrant) {
  const bool sine = (quadrant & 1) == 0;
  const Extended square = e_mul(r, r);
  Extended sum = E_ONE;
  [[dont_unroll]] for (int k = sine ? 19 : 20; k >= 2; k -= 2) {
    sum = e_sub(E_ONE, e_div(e_mul(square, sum), k * (k - 1)));
  }
  if (sine) sum = e_mul(r, sum);
  return (quadrant & 2) != 0 ? e_neg(sum) : sum;
}

// 64 bits of 2/pi, starting `first` bits after the point.
uint64_t e_two_over_pi_bits(int first) {
  const uint64_t words[20] = {0ul,
                              0xa2f9836e4e441529ul,
                              0xfc2757d1f534ddc0ul,
                              0xdb6295993c439041ul,
                              0xfe5163abdebbc561ul,
                              0xb7246e3a424dd2e0ul,
                              0x06492eea09d1921cul,
                              0xfe1deb1cb129a73eul,
                              0xe88235f52ebb4484ul,
                              0xe99c7026b45f7e41ul,
                              0x3991d639835339f4ul,
                              0x9c845f8bbdf9283bul,
                              0x1ff897ffde05980ful,
                              0xef2f118b5a0a6d1ful,
                              0x6d367ecf27cb09b7ul,
                              0x4f463f669e5fea2dul,
                              0x7527bac7ebe5f17bul,
                              0x3d0739f78a5292eaul,
                              0x6bfb5fb11f8d5d08ul,
                              0x56033046fc7b6babul};
  const int word = (first + 64) >> 6;
  const int shift = first & 63;
  return words[word] << shift | words[word + 1] >> 1 >> (63 - shift);
}

// Payne and Hanek's reduction of a float64: x = quadrant * pi/2 + the result.
Extended e_reduce_angle(Extended x, out int quadrant) {
  quadrant = 0;
  if (x.exponent < -1) return x;
  const uint64_t whole = x.digits >> 11;
  const int first = x.exponent - 54;
  const uint64_t middle = e_two_over_pi_bits(first + 64);
  // x * 2/pi modulo 4, with 126 bits after the point.
  const uint64_t low = whole * middle + e_high_product(whole, e_two_over_pi_bits(first + 128));
  const uint64_t high = whole * e_two_over_pi_bits(first) + e_high_product(whole, middle) +
                        uint64_t(low < whole * middle);
  quadrant = int((high + (1ul << 61)) >> 62);
  const bool below = (high >> 61 & 1ul) != 0;
  const uint64_t flip = below ? ~0ul : 0ul;
  const Extended fraction = e_add(e_normal(below, (high << 2 | low >> 62) ^ flip, -1),
                                  e_normal(below, low << 2 ^ flip, -65));
  const Extended rest = e_mul(fraction, e_scale(E_PI, -1));
  if (x.negative) quadrant = -quadrant;
  return x.negative ? e_neg(rest) : rest;
}

// sin(x + quadrants * pi/2).
Extended e_sin(Extended x, int quadrants) {
  int quadrant;
  const Extended rest = e_reduce_angle(x, quadrant);
  return e_sin_reduced(rest, quadrant + quadrants);
}

// sin(pi * x + quadrants * pi/2), for a float64 x.
Extended e_sin_pi(Extended x, int quadrants) {
  if (x.exponent >= 1) x = e_normal(x.negative, x.digits << min(x.exponent, 63), 0);  // modulo 2
  const int quadrant = e_nearest(e_scale(x, 1));
  return e_sin_reduced(e_mul(e_sub(x, e_scale(e_int(quadrant), -1)), E_PI), quadrant + quadrants);
}

Extended e_atan2(Extended y, Extended x) {
  const bool steep = e_smaller(x, y);
  Extended far = e_abs(x), near = e_abs(y);
  if (steep) {
    far = e_abs(y);
    near = e_abs(x);
  }
  Extended angle = e_int(0);
  if (near.digits != 0) {
    // Each step halves the angle.
    [[dont_unroll]] for (int i = 0; i < 2; ++i) {
      far = e_add(far, e_sqrt(e_add(e_mul(far, far), e_mul(near, near))));
    }
    angle = e_scale(e_odd_series(e_div(near, far), false), 2);
  }
  if (steep) angle = e_sub(e_scale(E_PI, -1), angle);
  if (x.negative) angle = e_sub(E_PI, angle);
  angle.negative = y.negative;
  return angle;
}

// erf(x) * exp(x^2) for a size below 2, by its series. Beyond that, erfc(|x|) * exp(x^2), by a
// continued fraction.
Extended e_scaled_erf(Extended x) {
  Extended sum = E_ONE;
  if (x.exponent < 1) {
    const Extended twice_square = e_scale(e_mul(x, x), 1);
    [[dont_unroll]] for (int k = 81; k >= 3; k -= 2) {
      sum = e_add(E_ONE, e_div(e_mul(twice_square, sum), k));
    }
    sum = e_mul(e_scale(x, 1), sum);
  } else {
    Extended divisor = e_abs(x);
    [[dont_unroll]] for (int k = x.exponent < 2 ? 80 : 32; k >= 1; --k) {
      const Extended next = e_add(e_mul(e_abs(x), divisor), e_mul(e_scale(e_int(k), -1), sum));
      sum = divisor;
      divisor = next;
    }
    sum = e_div(sum, divisor);
  }
  return e_mul(sum, E_INVERSE_ROOT_PI);
}

// erf(x), or its complement.
Extended e_erf(Extended x, bool complement) {
  const Extended value = e_mul(e_scaled_erf(x), e_exp(e_neg(e_mul(x, x))));
  if (x.exponent < 1) return complement ? e_sub(E_ONE, value) : value;
  if (complement) return x.negative ? e_sub(e_int(2), value) : value;
  return x.negative ? e_sub(value, E_ONE) : e_sub(E_ONE, value);
}

// Bernoulli's number 2k as a fraction, for k from 1 to 8.
ivec2 bernoulli_number(int k) {
  const ivec2 numbers[8] = {ivec2(1, 6),  ivec2(-1, 30),     ivec2(1, 42), ivec2(-1, 30),
                            ivec2(5, 66), ivec2(-691, 2730), ivec2(7, 6),  ivec2(-3617, 510)};
  return numbers[k - 1];
}

// log|gamma(x)| or its derivative, by Stirling's series from 16 on. x is not a pole.
Extended e_log_gamma(Extended x, bool derivative) {
  Extended z = x;
  if (x.negative) z = e_sub(E_ONE, x);
  // The product of the steps up to 16, and its derivative.
  Extended product = E_ONE, slope = e_int(0);
  [[dont_unroll]] for (; z.exponent < 4; z = e_add(z, E_ONE)) {
    slope = e_add(e_mul(slope, z), product);
    product = e_mul(product, z);
  }
  const Extended inverse = e_div(E_ONE, z);
  Extended sum = e_int(0);
  [[dont_unroll]] for (int k = 8; k >= 1; --k) {
    const ivec2 b = bernoulli_number(k);
    sum = e_add(e_div(e_int(b.x), b.y * 2 * k * (derivative ? 1 : 2 * k - 1)),
                e_mul(e_mul(inverse, inverse), sum));
  }
  sum = e_mul(sum, inverse);
  const Extended half_one = e_scale(E_ONE, -1);
  const Extended sine = e_sin_pi(x, 0);
  if (derivative) {
    Extended result = e_sub(e_log(z), e_mul(inverse, e_add(half_one, sum)));
    result = e_sub(result, e_div(slope, product));
    return x.negative ? e_sub(result, e_div(e_mul(E_PI, e_sin_pi(x, 1)), sine)) : result;
  }
  const Extended main_part = e_add(e_sub(e_mul(e_sub(z, half_one), e_log(z)), z), sum);
  Extended factor = e_div(e_sqrt(e_scale(E_PI, 1)), product);
  if (x.negative) factor = e_div(e_mul(factor, e_abs(sine)), E_PI);
  const Extended result = e_add(main_part, e_log(factor));
  return x.negative ? e_neg(result) : result;
}
