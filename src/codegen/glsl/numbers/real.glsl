// The arithmetic of numbers.glsl for fp32.
#ifndef KEEL_NUMBERS_REAL_GLSL
#define KEEL_NUMBERS_REAL_GLSL

#include "codegen/glsl/math.glsl"

float n_add(float a, float b) { return a + b; }
float n_sub(float a, float b) { return a - b; }
float n_mul(float a, float b) { return a * b; }
float n_div(float a, float b) { return m_div(a, b); }
float n_fma(float a, float b, float c) { return fma(a, b, c); }
float n_sqrt(float a) { return m_sqrt(a); }

float n_neg(float a) { return uintBitsToFloat(floatBitsToUint(a) ^ 0x80000000u); }
float n_abs(float a) { return m_copysign(a, 0.0); }
float n_copysign(float size, float sign) { return m_copysign(size, sign); }

bool n_eq(float a, float b) { return a == b; }
bool n_lt(float a, float b) { return a < b; }
bool n_le(float a, float b) { return a <= b; }
bool n_is_zero(float a) { return a == 0.0; }
bool n_is_nan(float a) { return isnan(a); }
bool n_is_inf(float a) { return isinf(a); }
bool n_sign_bit(float a) { return floatBitsToInt(a) < 0; }

#define P float
#define P_OF(constant) float(constant)
#include "codegen/glsl/numbers/parts.glsl"
#undef P
#undef P_OF

#endif
