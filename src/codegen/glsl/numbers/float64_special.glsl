// Special functions of float64: the error function's kin, zeta and the orthogonal polynomials.

Extended e_erfcx(Extended x) {
  const Extended scaled = e_scaled_erf(x);
  if (x.exponent >= 1 && !x.negative) return scaled;
  return e_sub(e_scale(e_exp(e_mul(x, x)), int(x.exponent >= 1)), scaled);
}

int64_t n_erfcx(int64_t a) { return a == F64_INF ? 0l : unless_nan(a, e_erfcx(e_of(a))); }

int64_t n_log_ndtr(int64_t a) {
  const Extended t = e_mul(e_of(n_abs(a)), e_sqrt(e_scale(E_ONE, -1)));
  const Extended scaled_tail = e_scale(e_erfcx(t), -1);
  if (a < 0) return unless_nan(a, e_sub(e_log(scaled_tail), e_mul(t, t)));
  return unless_nan(a, e_log1p(e_neg(e_mul(scaled_tail, e_exp(e_neg(e_mul(t, t)))))));
}

// The x >= 0 whose erf is `y` and whose erfc is `rest`, by Newton's method: on erf while y is the
// smaller, and otherwise on the logarithm of erfc.
Extended e_inverse_erf(Extended y, Extended rest) {
  const bool near = e_smaller(y, rest);
  const Extended log_of_rest = e_log(rest);
  const Extended half_root_pi = e_scale(e_mul(E_PI, E_INVERSE_ROOT_PI), -1);
  Extended x = near ? e_mul(y, half_root_pi) : e_sqrt(log_of_rest);
  [[dont_unroll]] for (int i = 0; i < 6; ++i) {
    Extended step;
    if (near) {
      step = e_sub(e_mul(y, e_exp(e_mul(x, x))), e_scaled_erf(x));
    } else {
      const Extended scaled = e_erfcx(x);
      step = e_mul(scaled, e_sub(e_sub(e_log(scaled), e_mul(x, x)), log_of_rest));
    }
    x = e_add(x, e_mul(step, half_root_pi));
  }
  return x;
}

int64_t n_erfinv(int64_t a) {
  if (n_abs(a) >= F64_ONE) return n_abs(a) == F64_ONE ? n_copysign(F64_INF, a) : F64_NAN;
  const Extended y = e_of(n_abs(a));
  return n_copysign(e_round(e_inverse_erf(y, e_sub(E_ONE, y))), a);
}

int64_t n_ndtri(int64_t a) {
  if (n_is_zero(a)) return n_neg(F64_INF);
  if (a < 0 || a >= F64_ONE) return a == F64_ONE ? F64_INF : F64_NAN;
  const Extended twice = e_scale(e_of(a), 1);
  const Extended y = e_sub(twice, E_ONE);
  Extended x = e_inverse_erf(e_abs(y), y.negative ? twice : e_sub(e_int(2), twice));
  x.negative = y.negative;
  return e_round(e_mul(x, e_sqrt(e_int(2))));
}

// Sixteen terms of the sum, and Euler and Maclaurin's formula for the rest. q is positive.
Extended e_zeta(Extended s, Extended q) {
  Extended sum = e_int(0), term = sum, end = q;
  [[dont_unroll]] for (int k = 0; k <= 16; ++k) {
    sum = e_add(sum, term);
    end = e_add(q, e_int(k));
    term = e_exp(e_neg(e_mul(s, e_log(end))));
  }
  if (term.exponent < -2000) return sum;
  const Extended inverse = e_div(E_ONE, end);
  Extended tail = e_add(e_div(end, e_sub(s, E_ONE)), e_scale(E_ONE, -1));
  Extended rising = e_scale(e_mul(s, inverse), -1);
  [[dont_unroll]] for (int k = 1; k <= 8; ++k) {
    const ivec2 b = bernoulli_number(k);
    tail = e_add(tail, e_div(e_mul(e_int(b.x), rising), b.y));
    const Extended growth = e_mul(e_add(s, e_int(2 * k - 1)), e_add(s, e_int(2 * k)));
    rising =
        e_div(e_mul(e_mul(rising, growth), e_mul(inverse, inverse)), (2 * k + 1) * (2 * k + 2));
  }
  return e_add(sum, e_mul(term, tail));
}

// Hurwitz's. The terms below zero are the difference of two more such sums.
int64_t n_zeta(int64_t s, int64_t q) {
  if (!n_lt(F64_ONE, s)) return s == F64_ONE ? F64_INF : F64_NAN;
  if (n_is_nan(q) || n_le(q, 0l) && n_trunc(q) == q) return n_is_nan(q) ? q : F64_INF;
  if (q < 0 && n_trunc(s) != s) return F64_NAN;
  const bool odd = f64_exponent(s) <= 52 && (f64_to_wide(s) & 1l) != 0;
  const Extended nearest_below = e_sub(e_of(n_trunc(q)), e_of(q));
  Extended sum = e_int(0);
  [[dont_unroll]] for (int part = 0; part < (q < 0 ? 3 : 1); ++part) {
    Extended start = q < 0 ? nearest_below : e_of(q);
    if (q < 0 && part != 1) start = e_sub(E_ONE, part == 0 ? nearest_below : e_of(q));
    Extended terms = e_zeta(e_of(s), start);
    terms.negative = part != 0 && odd == (part == 1);
    sum = e_add(sum, terms);
  }
  return e_round(sum);
}

// The twin of m_recurrence in math/orthogonal.glsl. The factors are a + slope * k, b.x + b.y * k,
// and k + 1 if it `divides`.
int64_t f64_recurrence(int64_t degree, int64_t first, int64_t a, int64_t slope, ivec2 b,
                       bool divides) {
  if (!n_le(F64_ONE, degree)) return n_lt(n_neg(F64_ONE), degree) ? F64_ONE : 0l;
  int64_t previous = F64_ONE, current = first;
  [[dont_unroll]] for (int k = 1; k < int(f64_to_wide(degree)); ++k) {
    const int64_t next = n_sub(n_mul(n_fma(slope, e_round(e_int(k)), a), current),
                               n_mul(e_round(e_int(b.x + b.y * k)), previous));
    previous = current;
    current = divides && n_is_finite(next) ? e_round(e_div(e_of(next), k + 1)) : next;
  }
  return current;
}

int64_t n_chebyshev(int kind, int64_t x, int64_t n) {
  const int64_t twice = n_add(x, x);
  const int64_t shift = kind == 2 ? 0l : kind == 3 ? n_neg(F64_ONE) : F64_ONE;
  return f64_recurrence(n, kind == 1 ? x : n_add(twice, shift), twice, 0l, ivec2(1, 0), false);
}

int64_t n_shifted_chebyshev(int kind, int64_t x, int64_t n) {
  return n_chebyshev(kind, n_sub(n_add(x, x), F64_ONE), n);
}

int64_t n_hermite(int scale, int64_t x, int64_t n) {
  if (n_le(real_to_f64(513.0), n)) return F64_NAN;  // as on the CPU
  const int64_t first = n_mul(e_round(e_int(scale)), x);
  return f64_recurrence(n, first, first, 0l, ivec2(0, scale), false);
}

int64_t n_laguerre(int64_t x, int64_t n) {
  const int64_t first = n_sub(F64_ONE, x);
  return f64_recurrence(n, first, first, real_to_f64(2.0), ivec2(0, 1), true);
}

int64_t n_legendre(int64_t x, int64_t n) {
  return f64_recurrence(n, x, x, n_add(x, x), ivec2(0, 1), true);
}
