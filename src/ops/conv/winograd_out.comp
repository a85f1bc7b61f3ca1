// Takes values at the points back to patches: matrix' * values * matrix.

#include "codegen/glsl/hooks.glsl"
#include "ops/conv/winograd.glsl"

struct Args {
  Address bias;
  Patches patches;
};
#include "codegen/glsl/arguments.glsl"

void store_row(Patches p, Patch at, uint y, float row[SIDE]) {
  [[unroll]] for (uint x = 0; x < SIDE; x += WIDTH) {
    if (!is_in_image(p, at, y, x)) continue;
    const uint target = image_offset(p, at, y, x);
#if WIDTH == 4
    OUTPUT4(f32, p.image, target, vec4(row[x], row[x + 1], row[x + 2], row[x + 3]));
#elif WIDTH == 2 && !defined(HAS_OUTPUT_HOOK)
    store_words2(ADVANCE(f32, p.image, target), floatBitsToUint(vec2(row[x], row[x + 1])));
#else
    [[unroll]] for (uint i = 0; i < WIDTH; ++i) { OUTPUT(f32, p.image, target + i, row[x + i]); }
#endif
  }
}

void run(uint group) {
  const Patches p = args.patches;
  const uint thread = group * WORKGROUP_SIZE + THREAD;
  if (thread >= p.threads) return;
  const Patch at = locate_patch(p, thread);
  const float bias = args.bias != 0 ? LOAD(f32, args.bias, at.channel) : 0;
  build_matrix();

  float values[POINTS][POINTS];
  [[unroll]] for (uint i = 0; i < POINTS; ++i) {
    [[unroll]] for (uint j = 0; j < POINTS; ++j) {
      values[i][j] = LOAD(f32, p.transformed, (i * POINTS + j) * p.threads + thread);
    }
  }
  [[unroll]] for (uint y = 0; y < SIDE; ++y) {
    float mixed[POINTS];
    [[unroll]] for (uint j = 0; j < POINTS; ++j) {
      mixed[j] = 0;
      [[unroll]] for (uint i = 0; i < POINTS; ++i)
        add_term(mixed[j], matrix[i][y], values[i][j]);
    }
    float row[SIDE];
    [[unroll]] for (uint x = 0; x < SIDE; ++x) {
      row[x] = 0;
      [[unroll]] for (uint j = 0; j < POINTS; ++j)
        add_term(row[x], matrix[j][x], mixed[j]);
      row[x] += bias;
    }
    store_row(p, at, y, row);
  }
}
