// Scales a product, adds to it and stores it. See ops/tile/output.h.
#ifndef KEEL_TILE_OUTPUT_GLSL
#define KEEL_TILE_OUTPUT_GLSL

#include "codegen/glsl/hooks.glsl"
#include "ops/tile/constants.glsl"

// Strides are those of the batch, the row and the column.
struct Output {
  Address target;
  Address addend;
  uvec3 target_strides;
  uvec3 addend_strides;
  float alpha;
  float beta;
};

uint offset_in(uvec3 strides, uvec3 at) {
  return at.x * strides.x + at.y * strides.y + at.z * strides.z;
}

#if IS_REAL(OUT)
// A bias is never the target, so its load need not wait for the stores before it.
vec4 load_addend4(Output o, uvec3 at) {
#if ADDEND_IS_ROW && SIZE(OUT) == 2
  const uvec2 words = Constant8(ADVANCE(OUT, o.addend, at.x * o.addend_strides.x + at.z)).value;
  return vec4(PASTE(unpack2_, OUT)(words.x), PASTE(unpack2_, OUT)(words.y));
#else
  return LOAD4(OUT, o.addend, offset_in(o.addend_strides, at));
#endif
}

// Stores the first `count` (at least one) of four sums that are neighbours in a row.
void store_output(Output o, uvec3 at, uint count, vec4 sums) {
  vec4 values = sums * o.alpha;
  const uint target = offset_in(o.target_strides, at);
  const uint addend = offset_in(o.addend_strides, at);
#if OUT_WIDE
#if HAS_ADDEND
  values = fma(vec4(o.beta), load_addend4(o, at), values);
#endif
  OUTPUT4(OUT, o.target, target, values);
#elif STORES_SINGLY
#if HAS_ADDEND
  values.x = fma(o.beta, LOAD(OUT, o.addend, addend), values.x);
#endif
  OUTPUT(OUT, o.target, target, values.x);
#elif OUT_UNROLLED
  [[unroll]] for (uint i = 0; i < 4; ++i) {
#if HAS_ADDEND
    const uint own = addend + min(i, count - 1) * o.addend_strides.z;
    values[i] = fma(o.beta, LOAD(OUT, o.addend, own), values[i]);
#endif
  }
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (i < count) OUTPUT(OUT, o.target, target + i * o.target_strides.z, values[i]);
  }
#else
  [[dont_unroll]] for (uint i = 0; i < min(count, 4); ++i) {
    float value = values.x;
    if (o.addend != 0)
      value = fma(o.beta, LOAD(OUT, o.addend, addend + i * o.addend_strides.z), value);
    OUTPUT(OUT, o.target, target + i * o.target_strides.z, value);
    values = values.yzwx;
  }
#endif
}
#endif

#endif
