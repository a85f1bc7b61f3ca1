// Factors a Hermitian matrix of up to SIDE rows. Columns get their scale only at the end, so each
// step needs one barrier.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"

struct Args {
  Matrix a;
  Address info;
  uint size;
  uint first;  // this block's place on the diagonal of the whole matrix
};
#include "codegen/glsl/arguments.glsl"

shared Number a[SIDE][SIDE + 1];

void run(uint batch) {
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.a, i, SIDE, SIDE);
    if (at.x < args.size && at.y <= at.x) a[at.x][at.y] = GET(args.a, batch, at.x, at.y);
  }

  const uint column = THREAD % SIDE;
  uint failed = 0;
  for (uint step = 0; step < args.size; ++step) {
    barrier();
    const Part pivot = n_real(a[step][step]);
    if (failed == 0 && !n_lt(Part(0), pivot)) failed = args.first + step + 1;
    if (column > step && column < args.size) {
      const Number factor = n_neg(n_div(n_conj(a[column][step]), pivot));
      for (uint row = column + THREAD / SIDE; row < args.size; row += WORKGROUP_SIZE / SIDE) {
        a[row][column] = n_fma(a[row][step], factor, a[row][column]);
      }
    }
  }

  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.a, i, SIDE, SIDE);
    if (at.x >= args.size || at.y > at.x) continue;
    const Part root = n_sqrt(n_real(a[at.y][at.y]));
    SET(args.a, batch, at.x, at.y, at.x == at.y ? NUMBER(root) : n_div(a[at.x][at.y], root));
  }
  if (THREAD == 0 && (args.first == 0 || load_i32(args.info, batch) == 0)) {
    store_i32(args.info, batch, int(failed));
  }
}
