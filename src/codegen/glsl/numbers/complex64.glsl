// complex64, whose value is a vec2.
#ifndef KEEL_NUMBERS_COMPLEX64_GLSL
#define KEEL_NUMBERS_COMPLEX64_GLSL

#include "codegen/glsl/numbers/real.glsl"

#include "codegen/glsl/math/hyperbolic.glsl"
#include "codegen/glsl/math/inverse.glsl"

#define VALUE_c64 vec2
#define VALUE4_c64 vec2[4]

vec2 round_c64(vec2 value) { return value; }
vec2 load_c64(Address base, uint i) { return uintBitsToFloat(load_words2(base + uint64_t(i) * 8)); }
void store_c64(Address base, uint i, vec2 value) {
  store_words2(base + uint64_t(i) * 8, floatBitsToUint(value));
}

vec2[4] load4_c64(Address base, uint i) {
  const vec4 first = uintBitsToFloat(load_words4(base + uint64_t(i) * 8));
  const vec4 second = uintBitsToFloat(load_words4(base + uint64_t(i) * 8 + 16));
  return vec2[4](first.xy, first.zw, second.xy, second.zw);
}
void store4_c64(Address base, uint i, vec2[4] values) {
  store_words4(base + uint64_t(i) * 8, floatBitsToUint(vec4(values[0], values[1])));
  store_words4(base + uint64_t(i) * 8 + 16, floatBitsToUint(vec4(values[2], values[3])));
}

float n_exp(float a) { return m_exp(a); }
float n_expm1(float a) { return m_expm1(a); }
float n_log(float a) { return m_log(a); }
float n_log1p(float a) { return m_log1p(a); }
float n_sin(float a) { return m_sin(a); }
float n_cos(float a) { return m_cos(a); }
float n_tan(float a) { return m_tan(a); }
float n_sinh(float a) { return m_sinh(a); }
float n_cosh(float a) { return m_cosh(a); }
float n_asinh(float a) { return m_asinh(a); }
float n_atan2(float y, float x) { return m_atan2(y, x); }

#define C vec2
#define P float
#define P_OF(constant) float(constant)
#include "codegen/glsl/numbers/complex.glsl"
#undef C
#undef P
#undef P_OF

#endif
