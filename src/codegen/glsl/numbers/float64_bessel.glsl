// Bessel functions of float64, of order n, which is 0 or 1.

const Extended E_EULER = Extended(0x93c467e37db0c7a5ul, -1, false);

struct BesselPair {
  Extended first;
  Extended second;
};

// From their power series: I and K if `modified`, or else J and Y. x is positive.
BesselPair e_bessel_series(int n, Extended x, bool modified) {
  const Extended half_x = e_scale(x, -1);
  Extended step = e_mul(half_x, half_x);
  step.negative = !modified;
  Extended term = n == 0 ? E_ONE : half_x;
  // Term k of the second kind has this factor: log(x / 2) - (psi(k + 1) + psi(k + n + 1)) / 2.
  Extended factor = e_sub(e_add(e_log(half_x), E_EULER), e_scale(e_int(n), -1));
  BesselPair sums = BesselPair(term, e_mul(term, factor));
  [[dont_unroll]] for (int k = 1; k <= (x.exponent < 2 ? 20 : 64); ++k) {
    term = e_div(e_div(e_mul(term, step), k), k + n);
    factor = e_sub(factor, e_scale(e_add(e_div(E_ONE, k), e_div(E_ONE, k + n)), -1));
    sums = BesselPair(e_add(sums.first, term), e_add(sums.second, e_mul(term, factor)));
  }
  Extended pole = e_div(e_int(n), x);
  pole.negative = !modified;
  Extended second = e_add(sums.second, pole);
  if (!modified) second = e_div(e_scale(second, 1), E_PI);
  return BesselPair(sums.first, modified && n == 0 ? e_neg(second) : second);
}

// The mean of (1 + c u^2 / 2x)^(n - 1/2) under the weight u^2n exp(-u^2), as a real and an
// imaginary part. c is 1 if `modified`, and else i. This is Hankel's integral, for which the
// trapezoid rule is exact to 60 bits from x = 2 on if `modified`, and else from 4.
BesselPair e_hankel_mean(int n, Extended x, bool modified) {
  const Extended spacing = e_div(e_scale(E_ONE, -5), x);  // of u^2 / 2x, at steps of 1/4
  BesselPair sums = BesselPair(e_scale(e_int(1 - n), -1), e_int(0));
  [[dont_unroll]] for (int k = 1; k <= 28; ++k) {
    const Extended s = e_mul(e_int(k * k), spacing);
    const Extended size = modified ? e_add(E_ONE, s) : e_sqrt(e_add(E_ONE, e_mul(s, s)));
    const Extended real = e_sqrt(modified ? size : e_scale(e_add(size, E_ONE), -1));
    const Extended imaginary = modified ? e_int(0) : e_div(e_scale(s, -1), real);
    const Extended square = e_scale(e_int(k * k), -4);
    const Extended factor = n == 0 ? e_div(E_ONE, size) : e_scale(square, 1);
    const Extended weight = e_mul(e_exp(e_neg(square)), factor);
    sums = BesselPair(e_add(sums.first, e_mul(weight, real)),
                      e_add(sums.second, e_mul(weight, n == 0 ? e_neg(imaginary) : imaginary)));
  }
  const Extended scale = e_scale(E_INVERSE_ROOT_PI, -1);
  return BesselPair(e_mul(sums.first, scale), e_mul(sums.second, scale));
}

// J and Y, for a positive x.
BesselPair e_bessel_waves(int n, Extended x) {
  if (x.exponent < 2) return e_bessel_series(n, x, false);
  const BesselPair mean = e_hankel_mean(n, x, false);
  const Extended scale = e_div(E_INVERSE_ROOT_PI, e_sqrt(x));
  const Extended a = e_mul(e_add(mean.first, mean.second), scale);
  const Extended b = e_mul(e_sub(mean.first, mean.second), scale);
  const Extended sine = e_sin(x, -n), cosine = e_sin(x, 1 - n);
  return BesselPair(e_add(e_mul(a, cosine), e_mul(b, sine)),
                    e_sub(e_mul(a, sine), e_mul(b, cosine)));
}

int64_t n_bessel_j(int n, int64_t a) {
  if (!n_is_finite(a)) return F64_NAN;
  if (n_is_zero(a)) return n == 0 ? F64_ONE : a;
  return e_round(e_bessel_waves(n, e_of(n_abs(a))).first) ^ (n == 0 ? 0l : a & F64_SIGN);
}

int64_t n_bessel_y(int n, int64_t a) {
  if (n_is_zero(a)) return n_neg(F64_INF);
  return a < 0 || !n_is_finite(a) ? F64_NAN : e_round(e_bessel_waves(n, e_of(a)).second);
}

// With `scaled`, times exp(-|x|).
int64_t n_bessel_i(int n, int64_t a, bool scaled) {
  if (n_is_zero(a)) return n == 0 ? F64_ONE : a;
  if (!n_is_finite(a)) return scaled && n_is_inf(a) ? 0l : F64_NAN;
  const Extended x = e_of(n_abs(a));
  const bool near = x.exponent < 5;
  Extended value = E_ONE;
  if (near) {
    value = e_bessel_series(n, x, true).first;
  } else {
    const Extended ratio = e_div(e_scale(E_ONE, -3), x);
    [[dont_unroll]] for (int k = 24; k >= 1; --k) {
      const Extended factor = e_div(e_int((2 * k - 1) * (2 * k - 1) - 4 * n), k);
      value = e_add(E_ONE, e_mul(e_mul(factor, ratio), value));
    }
    value = e_div(e_mul(value, E_INVERSE_ROOT_PI), e_sqrt(e_scale(x, 1)));
  }
  if (near == scaled) value = e_mul(value, e_exp(near ? e_neg(x) : x));
  return n_copysign(e_round(value), n == 0 ? 0l : a);
}

// With `scaled`, times exp(x).
int64_t n_bessel_k(int n, int64_t a, bool scaled) {
  if (n_is_zero(a)) return F64_INF;
  if (a < 0 || !n_is_finite(a)) return a == F64_INF ? 0l : F64_NAN;
  const Extended x = e_of(a);
  const bool near = x.exponent < 1;
  Extended value;
  if (near) {
    value = e_bessel_series(n, x, true).second;
  } else {
    value = e_mul(e_hankel_mean(n, x, true).first, e_sqrt(e_div(E_PI, e_scale(x, 1))));
  }
  return e_round(near == scaled ? e_mul(value, e_exp(near ? x : e_neg(x))) : value);
}

int64_t n_spherical_bessel_j0(int64_t a) {
  return n_is_zero(a) ? F64_ONE : n_is_inf(a) ? 0l : n_div(n_sin(a), a);
}
