// A matrix product in any type of numbers.glsl, with a thread for each element.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"

struct Args {
  Matrix a;
  Matrix b;
  Matrix c;
  uint count;
  Divisor columns;
  Divisor rows;
  uint depth;
  uint accumulates;
  uint subtracts;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  uint batch = group * WORKGROUP_SIZE + THREAD;
  if (batch >= args.count) return;
  const uint column = peel(batch, args.columns);
  const uint row = peel(batch, args.rows);
  Number sum = Number(0);
  for (uint k = 0; k < args.depth; ++k) {
    sum = n_fma(GET(args.a, batch, row, k), GET(args.b, batch, k, column), sum);
  }
  if (args.subtracts != 0) sum = n_neg(sum);
  if (args.accumulates != 0) sum = n_add(GET(args.c, batch, row, column), sum);
  SET(args.c, batch, row, column, sum);
}
