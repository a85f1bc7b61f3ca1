// The arithmetic of numbers.glsl for float64, whose values are held as their bits. The four
// operations and the root are correctly rounded, with denormals, on every device.
#ifndef KEEL_NUMBERS_FLOAT64_GLSL
#define KEEL_NUMBERS_FLOAT64_GLSL

#include "codegen/glsl/casts.glsl"

#include "codegen/glsl/numbers/extended.glsl"

const int64_t F64_SIGN = 1l << 63;
const int64_t F64_ONE = 0x3ffl << 52;
const int64_t F64_INF = 0x7ffl << 52;
const int64_t F64_NAN = 0xfffl << 51;

int64_t n_neg(int64_t a) { return a ^ F64_SIGN; }
int64_t n_abs(int64_t a) { return a & ~F64_SIGN; }
int64_t n_copysign(int64_t size, int64_t sign) { return n_abs(size) | sign & F64_SIGN; }

bool n_is_zero(int64_t a) { return n_abs(a) == 0; }
bool n_is_nan(int64_t a) { return n_abs(a) > F64_INF; }
bool n_is_inf(int64_t a) { return n_abs(a) == F64_INF; }
bool n_is_finite(int64_t a) { return n_abs(a) < F64_INF; }
bool n_sign_bit(int64_t a) { return a < 0; }

// An integer that orders as the number does.
int64_t f64_rank(int64_t a) { return a < 0 ? -n_abs(a) : a; }
bool f64_ordered(int64_t a, int64_t b) { return !n_is_nan(a) && !n_is_nan(b); }
bool n_eq(int64_t a, int64_t b) { return f64_ordered(a, b) && f64_rank(a) == f64_rank(b); }
bool n_lt(int64_t a, int64_t b) { return f64_ordered(a, b) && f64_rank(a) < f64_rank(b); }
bool n_le(int64_t a, int64_t b) { return f64_ordered(a, b) && f64_rank(a) <= f64_rank(b); }

int64_t f64_sum(int64_t a, int64_t b) {
  const int64_t special = !f64_ordered(a, b) || a == n_neg(b) ? F64_NAN : n_is_inf(a) ? a : b;
  const int64_t sum = e_round(e_add(e_of(a), e_of(b)));
  return n_is_finite(a) && n_is_finite(b) ? sum : special;
}

int64_t f64_product(int64_t a, int64_t b) {
  const bool invalid = !f64_ordered(a, b) || n_is_zero(a) || n_is_zero(b);
  const int64_t special = invalid ? F64_NAN : n_copysign(F64_INF, a ^ b);
  const int64_t product = e_round(e_mul(e_of(a), e_of(b)));
  return n_is_finite(a) && n_is_finite(b) ? product : special;
}

#if HAS_FLOAT64
#include "codegen/glsl/numbers/native.glsl"

// Few drivers promise to keep denormals, so operands that could make one stay in integers.
bool f64_are_tiny(int64_t a, int64_t b) {
  const int64_t root_of_least_normal = 512l << 52;
  return uint64_t(n_abs(a) - 1) < root_of_least_normal ||
         uint64_t(n_abs(b) - 1) < root_of_least_normal;
}

int64_t n_add(int64_t a, int64_t b) {
  [[dont_flatten]] if (f64_are_tiny(a, b))
    return f64_sum(a, b);
  return native_sum(a, b);
}

int64_t n_mul(int64_t a, int64_t b) {
  [[dont_flatten]] if (f64_are_tiny(a, b))
    return f64_product(a, b);
  return native_product(a, b);
}
#else
int64_t n_add(int64_t a, int64_t b) { return f64_sum(a, b); }
int64_t n_mul(int64_t a, int64_t b) { return f64_product(a, b); }
#endif

int64_t n_div(int64_t a, int64_t b) {
  const bool infinite = n_is_inf(a) || n_is_zero(b);
  const bool zero = n_is_zero(a) || n_is_inf(b);
  if (!f64_ordered(a, b) || infinite && zero) return F64_NAN;
  if (infinite || zero) return n_copysign(infinite ? F64_INF : 0l, a ^ b);
  return e_round(e_div(e_of(a), e_of(b)));
}

int64_t n_sqrt(int64_t a) {
  if (n_is_zero(a) || a == F64_INF) return a;
  return a < 0 || n_is_nan(a) ? F64_NAN : e_round(e_sqrt(e_of(a)));
}

int64_t n_sub(int64_t a, int64_t b) { return n_add(a, n_neg(b)); }
// This rounds twice.
int64_t n_fma(int64_t a, int64_t b, int64_t c) { return n_add(n_mul(a, b), c); }

#define P int64_t
#define P_OF(constant) real_to_f64(constant)
#include "codegen/glsl/numbers/parts.glsl"
#undef P
#undef P_OF

#include "codegen/glsl/numbers/extended_functions.glsl"

#include "codegen/glsl/numbers/float64_functions.glsl"

#include "codegen/glsl/numbers/float64_bessel.glsl"
#include "codegen/glsl/numbers/float64_special.glsl"

#endif
