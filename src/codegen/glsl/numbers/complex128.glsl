// complex128, whose value is the bits of two float64s.
#ifndef KEEL_NUMBERS_COMPLEX128_GLSL
#define KEEL_NUMBERS_COMPLEX128_GLSL

#include "codegen/glsl/numbers/float64.glsl"

#define VALUE_c128 i64vec2
#define VALUE4_c128 i64vec2[4]

i64vec2 round_c128(i64vec2 value) { return value; }
i64vec2 load_c128(Address base, uint i) {
  const Address at = base + uint64_t(i) * 16;
  return i64vec2(load_i64(at, 0), load_i64(at, 1));
}
void store_c128(Address base, uint i, i64vec2 value) {
  const Address at = base + uint64_t(i) * 16;
  store_i64(at, 0, value.x);
  store_i64(at, 1, value.y);
}

i64vec2[4] load4_c128(Address base, uint i) {
  return i64vec2[4](load_c128(base, i), load_c128(base, i + 1), load_c128(base, i + 2),
                    load_c128(base, i + 3));
}
void store4_c128(Address base, uint i, i64vec2[4] values) {
  [[unroll]] for (uint k = 0; k < 4; ++k)
    store_c128(base, i + k, values[k]);
}

#define C i64vec2
#define P int64_t
#define P_OF(constant) real_to_f64(constant)
#include "codegen/glsl/numbers/complex.glsl"
#undef C
#undef P
#undef P_OF

#endif
