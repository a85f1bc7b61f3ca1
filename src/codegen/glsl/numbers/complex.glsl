// The arithmetic and functions of a complex type C, a pair of P. P_OF makes a P from an fp32
// constant. The inverse functions follow Kahan's "Branch cuts for complex elementary functions".

P n_real(C z) { return z.x; }
P n_imag(C z) { return z.y; }
P n_abs(C z) { return n_hypot(z.x, z.y); }
P n_norm(C z) { return n_fma(z.x, z.x, n_norm(z.y)); }
P n_angle(C z) { return n_atan2(z.y, z.x); }

bool n_eq(C a, C b) { return n_eq(a.x, b.x) && n_eq(a.y, b.y); }
bool n_is_zero(C z) { return n_is_zero(z.x) && n_is_zero(z.y); }
bool n_is_nan(C z) { return n_is_nan(z.x) || n_is_nan(z.y); }
bool n_is_inf(C z) { return n_is_inf(z.x) || n_is_inf(z.y); }

C n_neg(C z) { return C(n_neg(z.x), n_neg(z.y)); }
C n_conj(C z) { return C(z.x, n_neg(z.y)); }
C n_times_i(C z) { return C(n_neg(z.y), z.x); }
C n_over_i(C z) { return C(z.y, n_neg(z.x)); }
C n_plus_one(C z) { return C(n_add(z.x, P_OF(1.0)), z.y); }

C n_add(C a, C b) { return C(n_add(a.x, b.x), n_add(a.y, b.y)); }
C n_sub(C a, C b) { return C(n_sub(a.x, b.x), n_sub(a.y, b.y)); }
C n_mul(C z, P factor) { return C(n_mul(z.x, factor), n_mul(z.y, factor)); }
C n_div(C z, P divisor) { return C(n_div(z.x, divisor), n_div(z.y, divisor)); }

// Without fma, so that z * conj(z) is exactly real.
C n_mul(C a, C b) {
  return C(n_sub(n_mul(a.x, b.x), n_mul(a.y, b.y)), n_add(n_mul(a.x, b.y), n_mul(a.y, b.x)));
}

C n_fma(C a, C b, C c) {
  return C(n_fma(a.x, b.x, n_fma(n_neg(a.y), b.y, c.x)), n_fma(a.x, b.y, n_fma(a.y, b.x, c.y)));
}

// Smith's method, which squares nothing.
C n_div(C a, C b) {
  if (n_lt(n_abs(b.x), n_abs(b.y))) {
    a = n_over_i(a);
    b = n_over_i(b);
  }
  const bool zero = n_is_zero(b);
  const P ratio = n_div(b.y, b.x);
  const C top = C(n_fma(a.y, ratio, a.x), n_fma(n_neg(a.x), ratio, a.y));
  return n_div(zero ? a : top, zero ? P(0) : n_fma(b.y, ratio, b.x));
}

C n_sign(C z) { return n_is_zero(z) ? C(0) : n_div(z, n_abs(z)); }
C n_polar(P size, P angle) { return C(n_mul(size, n_cos(angle)), n_mul(size, n_sin(angle))); }

C n_sqrt(C z) {
  if (n_is_inf(z.y)) return C(P_OF(INF), z.y);
  if (n_is_zero(z)) return C(P(0), z.y);
  const C halved = n_mul(z, P_OF(0.5));
  const P larger = n_sqrt(n_add(n_abs(halved.x), n_abs(halved)));
  const P smaller = n_div(n_abs(halved.y), larger);
  return n_sign_bit(z.x) ? C(smaller, n_copysign(larger, z.y))
                         : C(larger, n_copysign(smaller, z.y));
}

C n_exp(C z) {
  const C result = n_polar(n_exp(z.x), z.y);
  return C(result.x, n_is_zero(z.y) ? z.y : result.y);
}

C n_expm1(C z) {
  const P grown = n_expm1(z.x);
  const P versine = n_mul(P_OF(2.0), n_norm(n_sin(n_mul(z.y, P_OF(0.5)))));
  const P size = n_add(grown, P_OF(1.0));
  return C(n_sub(grown, n_mul(size, versine)),
           n_is_zero(z.y) ? z.y : n_mul(n_exp(z.x), n_sin(z.y)));
}

// log(z), where `excess` is its real part less one. Near the unit circle that keeps the digits.
C n_log(C z, P excess) {
  const P beyond = n_fma(excess, n_add(z.x, P_OF(1.0)), n_norm(z.y));
  const bool near = n_lt(n_abs(beyond), P_OF(0.5));
  return C(near ? n_mul(n_log1p(beyond), P_OF(0.5)) : n_log(n_abs(z)), n_angle(z));
}
C n_log(C z) { return n_log(z, n_sub(z.x, P_OF(1.0))); }
C n_log1p(C z) { return n_log(n_plus_one(z), z.x); }

C n_pow(C a, C b) {
  if (n_is_zero(b)) return C(P_OF(1.0), P(0));
  return n_is_zero(a) && n_lt(P(0), b.x) ? C(0) : n_exp(n_mul(b, n_log(a)));
}

C n_sinh(C z) {
  return C(n_mul(n_sinh(z.x), n_cos(z.y)), n_is_zero(z.y) ? z.y : n_mul(n_cosh(z.x), n_sin(z.y)));
}
C n_cosh(C z) {
  return C(n_mul(n_cosh(z.x), n_cos(z.y)), n_is_zero(z.y) ? z.y : n_mul(n_sinh(z.x), n_sin(z.y)));
}
C n_tanh(C z) {
  // Beyond 20 the result is 1 to the last bit, and the squares could overflow.
  const P sine = n_sinh(n_copysign(n_min(n_abs(z.x), P_OF(20.0)), z.x));
  const P tangent = n_tan(z.y);
  const P one = P_OF(1.0);
  const P below = n_add(n_div(one, n_fma(tangent, tangent, one)), n_norm(sine));
  const P across = n_div(tangent, n_fma(tangent, tangent, one));
  return n_div(C(n_mul(sine, n_sqrt(n_fma(sine, sine, one))), across), below);
}
C n_sin(C z) { return n_over_i(n_sinh(n_times_i(z))); }
C n_cos(C z) { return n_cosh(n_times_i(z)); }
C n_tan(C z) { return n_over_i(n_tanh(n_times_i(z))); }

C n_asin(C z) {
  const C below = n_sqrt(n_plus_one(n_neg(z))), above = n_sqrt(n_plus_one(z));
  return C(n_atan2(z.x, n_mul(below, above).x), n_asinh(n_mul(n_conj(below), above).y));
}
C n_acos(C z) {
  const C below = n_sqrt(n_plus_one(n_neg(z))), above = n_sqrt(n_plus_one(z));
  return C(n_mul(P_OF(2.0), n_atan2(below.x, above.x)), n_asinh(n_mul(n_conj(above), below).y));
}
C n_acosh(C z) {
  const C arc = n_acos(z);
  return C(n_abs(arc.y), n_copysign(arc.x, z.y));
}
C n_atanh(C z) {
  const C gap = n_sub(n_log1p(z), n_log1p(n_neg(z)));
  return n_mul(gap, P_OF(0.5));
}
C n_asinh(C z) { return n_over_i(n_asin(n_times_i(z))); }
C n_atan(C z) { return n_over_i(n_atanh(n_times_i(z))); }
