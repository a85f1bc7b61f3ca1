// Scales a product, adds to it and stores it. See ops/tile/output.h.
#ifndef KEEL_TILE_OUTPUT_GLSL
#define KEEL_TILE_OUTPUT_GLSL

#include "codegen/glsl/hooks.glsl"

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
// Stores the first `count` (at least one) of four sums that are neighbours in a row.
void store_output(Output o, uvec3 at, uint count, vec4 sums) {
  vec4 values = sums * o.alpha;
  const uint target = offset_in(o.target_strides, at);
  const uint addend = offset_in(o.addend_strides, at);
#if OUT_WIDE
#if HAS_ADDEND
  values = fma(vec4(o.beta), LOAD4(OUT, o.addend, addend), values);
#endif
  OUTPUT4(OUT, o.target, target, values);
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
