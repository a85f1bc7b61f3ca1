// The functions of float64: special values here, and all others through Extended. Where infinity
// is not named, it passes as 2^1024.

int64_t unless_nan(int64_t a, Extended result) { return n_is_nan(a) ? a : e_round(result); }

int64_t n_exp(int64_t a) { return unless_nan(a, e_exp(e_of(a))); }
int64_t n_expm1(int64_t a) { return n_is_zero(a) ? a : unless_nan(a, e_expm1(e_of(a))); }
int64_t n_sigmoid(int64_t a) {
  return unless_nan(a, e_div(E_ONE, e_add(E_ONE, e_exp(e_neg(e_of(a))))));
}

// a * 2^b.
int64_t n_ldexp(int64_t a, int64_t b) {
  if (!n_is_finite(a) || !n_is_finite(b))
    return n_mul(a, n_is_finite(b) ? F64_ONE : b == n_neg(F64_INF) ? 0l : b);
  Extended power = e_of(b);
  power.exponent = min(power.exponent, 12);
  const int whole = e_nearest(power);
  const Extended rest = e_expm1_near_zero(e_mul(e_sub(power, e_int(whole)), E_LN2));
  return e_round(e_scale(e_mul(e_of(a), e_add(E_ONE, rest)), whole));
}
int64_t n_exp2(int64_t a) { return n_ldexp(F64_ONE, a); }

int64_t f64_log(int64_t a, Extended factor) {
  if (n_is_zero(a)) return n_neg(F64_INF);
  if (a < 0 || !n_is_finite(a)) return a == F64_INF ? a : F64_NAN;
  return e_round(e_mul(e_log(e_of(a)), factor));
}
int64_t n_log(int64_t a) { return f64_log(a, E_ONE); }
int64_t n_log2(int64_t a) { return f64_log(a, E_LOG2E); }
int64_t n_log10(int64_t a) { return f64_log(a, E_LOG10E); }

int64_t n_log1p(int64_t a) {
  if (n_is_zero(a) || a == F64_INF) return a;
  if (!n_lt(n_neg(F64_ONE), a)) return a == n_neg(F64_ONE) ? n_neg(F64_INF) : F64_NAN;
  return e_round(e_log1p(e_of(a)));
}

int64_t n_sin(int64_t a) { return n_is_finite(a) ? e_round(e_sin(e_of(a), 0)) : F64_NAN; }
int64_t n_cos(int64_t a) { return n_is_finite(a) ? e_round(e_sin(e_of(a), 1)) : F64_NAN; }
int64_t n_tan(int64_t a) {
  return n_is_finite(a) ? e_round(e_div(e_sin(e_of(a), 0), e_sin(e_of(a), 1))) : F64_NAN;
}
int64_t n_sinc(int64_t a) {
  if (n_is_zero(a) || !n_is_finite(a)) return n_is_zero(a) ? F64_ONE : F64_NAN;
  return e_round(e_div(e_sin_pi(e_of(a), 0), e_mul(E_PI, e_of(a))));
}

int64_t n_atan2(int64_t y, int64_t x) {
  if (!f64_ordered(y, x)) return F64_NAN;
  const bool far = n_is_inf(y) || n_is_inf(x);
  return e_round(e_atan2(e_of(far && !n_is_inf(y) ? y & F64_SIGN : y),
                         e_of(far && !n_is_inf(x) ? x & F64_SIGN : x)));
}
int64_t n_atan(int64_t a) { return n_atan2(a, F64_ONE); }

// The root of |1 - x^2|.
Extended e_other_side(Extended x) { return e_sqrt(e_mul(e_sub(E_ONE, x), e_add(E_ONE, x))); }
int64_t n_asin(int64_t a) {
  return n_abs(a) > F64_ONE ? F64_NAN : e_round(e_atan2(e_of(a), e_other_side(e_of(a))));
}
int64_t n_acos(int64_t a) {
  return n_abs(a) > F64_ONE ? F64_NAN : e_round(e_atan2(e_other_side(e_of(a)), e_of(a)));
}

int64_t n_sinh(int64_t a) {
  const Extended m = e_expm1(e_of(n_abs(a)));
  return n_copysign(unless_nan(a, e_scale(e_add(m, e_div(m, e_add(m, E_ONE))), -1)), a);
}
int64_t n_cosh(int64_t a) {
  const Extended e = e_exp(e_of(n_abs(a)));
  return unless_nan(a, e_scale(e_add(e, e_div(E_ONE, e)), -1));
}
int64_t n_tanh(int64_t a) {
  const Extended m = e_expm1(e_scale(e_of(n_abs(a)), 1));
  return n_copysign(unless_nan(a, e_div(m, e_add(m, e_int(2)))), a);
}

int64_t n_asinh(int64_t a) {
  if (!n_is_finite(a)) return a;
  const Extended x = e_of(n_abs(a));
  const Extended square = e_mul(x, x);
  const Extended excess = e_add(x, e_div(square, e_add(E_ONE, e_sqrt(e_add(E_ONE, square)))));
  return n_copysign(e_round(e_log1p(excess)), a);
}
int64_t n_acosh(int64_t a) {
  if (a < F64_ONE || a >= F64_INF) return a == F64_INF ? a : F64_NAN;
  return e_round(e_log1p(e_add(e_sub(e_of(a), E_ONE), e_other_side(e_of(a)))));
}
int64_t n_atanh(int64_t a) {
  if (n_abs(a) >= F64_ONE) return n_abs(a) == F64_ONE ? n_copysign(F64_INF, a) : F64_NAN;
  const Extended x = e_of(n_abs(a));
  return n_copysign(e_round(e_scale(e_log1p(e_div(e_scale(x, 1), e_sub(E_ONE, x))), -1)), a);
}

int64_t n_erf(int64_t a) { return unless_nan(a, e_erf(e_of(a), false)); }
int64_t n_erfc(int64_t a) { return unless_nan(a, e_erf(e_of(a), true)); }

int64_t n_trunc(int64_t a) {
  const int exponent = f64_exponent(a);
  return exponent < 0 ? a & F64_SIGN : a & -1l << max(52 - exponent, 0);
}
int64_t n_floor(int64_t a) { return n_lt(a, n_trunc(a)) ? n_sub(n_trunc(a), F64_ONE) : n_trunc(a); }
int64_t n_ceil(int64_t a) { return n_neg(n_floor(n_neg(a))); }
int64_t n_round(int64_t a) {
  const int64_t rounder = 0x433l << 52;  // 2^52
  return n_abs(a) >= rounder ? a : n_copysign(n_sub(n_add(n_abs(a), rounder), rounder), a);
}
int64_t n_sign(int64_t a) { return n_is_zero(a) || n_is_nan(a) ? 0l : n_copysign(F64_ONE, a); }

int64_t n_lgamma(int64_t a) {
  if (n_is_nan(a)) return a;
  if (n_is_inf(a) || n_le(a, 0l) && n_trunc(a) == a) return F64_INF;
  return a == F64_ONE || a == real_to_f64(2.0) ? 0l : e_round(e_log_gamma(e_of(a), false));
}
int64_t n_digamma(int64_t a) {
  if (n_is_zero(a)) return n_copysign(F64_INF, n_neg(a));
  if (!n_is_finite(a) || a < 0 && n_trunc(a) == a) return a == F64_INF ? a : F64_NAN;
  return e_round(e_log_gamma(e_of(a), true));
}

// With the special values of C's pow.
int64_t n_pow(int64_t a, int64_t b) {
  if (n_is_zero(b) || a == F64_ONE) return F64_ONE;
  const bool whole = n_trunc(b) == b;
  if (!f64_ordered(a, b) || n_lt(a, 0l) && n_is_finite(a) && !whole) return F64_NAN;
  const bool odd = whole && f64_exponent(b) <= 52 && (f64_to_wide(b) & 1l) != 0;
  const int64_t sign = odd ? a : 0l;
  if (n_is_zero(a) || n_is_inf(a)) return n_copysign(n_is_zero(a) == (b < 0) ? F64_INF : 0l, sign);
  return n_copysign(e_round(e_exp(e_mul(e_of(b), e_log(e_of(n_abs(a)))))), sign);
}

// C's fmod, which is exact: long division of the digits, ten bits at a time.
int64_t n_fmod(int64_t a, int64_t b) {
  if (!n_is_finite(a) || n_is_zero(b) || n_is_nan(b)) return F64_NAN;
  if (n_abs(a) < n_abs(b)) return a;
  const Extended x = e_of(a), y = e_of(b);
  uint64_t rest = (x.digits >> 11) % (y.digits >> 11);
  for (int left = x.exponent - y.exponent; left > 0; left -= 10) {
    rest = (rest << min(left, 10)) % (y.digits >> 11);
  }
  return e_round(e_normal(x.negative, rest, y.exponent + 11));
}

bool f64_wraps(int64_t rest, int64_t b) { return !n_is_zero(rest) && (rest < 0) != (b < 0); }
int64_t n_remainder(int64_t a, int64_t b) {
  const int64_t rest = n_fmod(a, b);
  return f64_wraps(rest, b) ? n_add(rest, b) : rest;
}

// Python's //.
int64_t n_floor_divide(int64_t a, int64_t b) {
  const int64_t rest = n_is_zero(b) ? 0l : n_fmod(a, b);
  const int64_t whole = n_sub(n_div(n_sub(a, rest), b), f64_wraps(rest, b) ? F64_ONE : 0l);
  return n_is_zero(whole) ? (a ^ b) & F64_SIGN : n_round(whole);
}

// C's frexp.
bool f64_has_parts(int64_t a) { return n_is_finite(a) && !n_is_zero(a); }
int64_t n_mantissa(int64_t a) {
  return f64_has_parts(a) ? e_round(e_scale(e_of(a), -1 - e_of(a).exponent)) : a;
}
int64_t n_exponent(int64_t a) {
  return f64_has_parts(a) ? e_round(e_int(e_of(a).exponent + 1)) : 0l;
}

int64_t n_next_after(int64_t a, int64_t b) {
  if (!f64_ordered(a, b) || n_eq(a, b)) return n_is_nan(a) ? a : b;
  if (n_is_zero(a)) return n_copysign(1l, b);
  return n_lt(a, b) == (a > 0) ? a + 1 : a - 1;
}

int64_t n_log_add_exp(int64_t a, int64_t b) {
  if (n_is_inf(a) && a == b) return a;
  return n_add(n_max(a, b), n_log1p(n_exp(n_neg(n_abs(n_sub(a, b))))));
}

// The activations' gates and slopes, as in ops/pointwise/activations.glsl.
int64_t n_sigmoid_slope(int64_t a) { return n_mul(n_sigmoid(a), n_sigmoid(n_neg(a))); }
int64_t n_mish_gate(int64_t a) { return n_tanh(n_log1p(n_exp(a))); }
int64_t n_mish_slope(int64_t a) {
  const int64_t gate = n_mish_gate(a);
  return n_fma(n_mul(a, n_sigmoid(a)), n_sub(F64_ONE, n_mul(gate, gate)), gate);
}

// sqrt(8 / pi) * (1 + cubic * 0.044715 * a^2)
int64_t f64_gelu_rate(int64_t a, int cubic) {
  const int64_t factor = e_round(e_div(e_int(44715 * cubic), e_int(1000000)));
  return n_mul(e_round(e_mul(e_sqrt(e_int(8)), E_INVERSE_ROOT_PI)),
               n_fma(n_mul(a, a), factor, F64_ONE));
}
int64_t n_gelu_tanh_gate(int64_t a) { return n_sigmoid(n_mul(a, f64_gelu_rate(a, 1))); }
int64_t n_gelu_tanh_slope(int64_t a) {
  const int64_t gate = n_gelu_tanh_gate(a);
  return n_fma(n_mul(n_mul(a, gate), n_sub(F64_ONE, gate)), f64_gelu_rate(a, 3), gate);
}

int64_t n_logit(int64_t a) { return n_log(n_div(a, n_sub(F64_ONE, a))); }

// The standard normal distribution's function and density.
int64_t n_normal_cdf(int64_t a) {
  const Extended x = e_mul(e_neg(e_of(a)), e_sqrt(e_scale(E_ONE, -1)));
  return unless_nan(a, e_scale(e_erf(x, true), -1));
}
int64_t n_normal_density(int64_t a) {
  const Extended height = e_mul(E_INVERSE_ROOT_PI, e_sqrt(e_scale(E_ONE, -1)));
  return unless_nan(a, e_mul(height, e_exp(e_scale(e_mul(e_neg(e_of(a)), e_of(a)), -1))));
}
