// Takes patches to their values at the points: matrix * patch * matrix'.

#include "ops/conv/winograd.glsl"

struct Args {
  Patches patches;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const Patches p = args.patches;
  const uint thread = group * WORKGROUP_SIZE + THREAD;
  if (thread >= p.threads) return;
  const Patch at = locate_patch(p, thread);
  build_matrix();

  float values[SIDE][SIDE];
  [[unroll]] for (uint y = 0; y < SIDE; ++y) {
    [[unroll]] for (uint x = 0; x < SIDE; ++x) {
      values[y][x] = 0;
      if (is_in_image(p, at, y, x)) values[y][x] = LOAD(f32, p.image, image_offset(p, at, y, x));
    }
  }
  [[unroll]] for (uint i = 0; i < POINTS; ++i) {
    float row[SIDE];
    [[unroll]] for (uint x = 0; x < SIDE; ++x) {
      row[x] = 0;
      [[unroll]] for (uint y = 0; y < SIDE; ++y)
        add_term(row[x], matrix[i][y], values[y][x]);
    }
    [[unroll]] for (uint j = 0; j < POINTS; ++j) {
      float sum = 0;
      [[unroll]] for (uint x = 0; x < SIDE; ++x)
        add_term(sum, matrix[j][x], row[x]);
      STORE(f32, p.transformed, (i * POINTS + j) * p.threads + thread, sum);
    }
  }
}
