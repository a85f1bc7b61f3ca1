// Lets one kernel compute in fp32, float64 or either complex type. X names the type.
//
//   Number, Part               its value type, and that of its real part
//   PART(c), NUMBER(part)      a Part from an fp32 constant, and a Number from a Part
//   IS_COMPLEX, IS_DOUBLE      constants that work in #if
//   n_add n_sub n_mul n_div n_fma n_neg n_conj n_eq n_is_zero     for both
//   n_mul(number, part), n_div(number, part)
//   n_real n_imag n_abs n_norm                                    a Part; n_norm is n_abs squared
//   n_sqrt n_hypot n_max n_min n_copysign n_lt n_le               for Parts
//
// Number(0) and Part(0) are zero. GLSL's operators are of no use: a float64 is held as its bits.
#ifndef KEEL_NUMBERS_GLSL
#define KEEL_NUMBERS_GLSL

#define IS_COMPLEX (X(KIND_FACT) == 3)
#define IS_DOUBLE (SIZE(X) == (IS_COMPLEX + 1) * 8)

#if IS_DOUBLE
#include "codegen/glsl/numbers/complex128.glsl"
#define Part int64_t
#define PART(constant) real_to_f64(constant)
#else
#include "codegen/glsl/numbers/complex64.glsl"
#define Part float
#define PART(constant) float(constant)
#endif

#define Number VALUE(X)
#if IS_COMPLEX
#define NUMBER(part) Number(part, 0)
#else
#define NUMBER(part) (part)
#endif

#endif
