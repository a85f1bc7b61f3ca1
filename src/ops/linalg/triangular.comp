// Solves a triangle of up to SIDE rows for STRIP columns of b.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"

struct Args {
  Matrix triangle;
  Matrix b;
  uint size;
  uint columns;
  Divisor strips;  // of columns, in each matrix
  uint upper;
  uint unit;
};
#include "codegen/glsl/arguments.glsl"

shared Number triangle[SIDE][SIDE + 1];
shared Number rest[SIDE][STRIP + 1];

// An upper triangle is a lower one, counted from the end.
uint in_memory(uint i) { return args.upper != 0 ? args.size - 1 - i : i; }

Number solved(uint row, uint column) {
  return args.unit != 0 ? rest[row][column] : n_div(rest[row][column], triangle[row][row]);
}

void run(uint group) {
  uint batch = group;
  const uint first = peel(batch, args.strips) * STRIP;
  const uint width = min(STRIP, args.columns - first);
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.triangle, i, SIDE, SIDE);
    if (at.x >= args.size || at.y > at.x) continue;
    triangle[at.x][at.y] = GET(args.triangle, batch, in_memory(at.x), in_memory(at.y));
  }
  for (uint i = THREAD; i < SIDE * STRIP; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.b, i, SIDE, STRIP);
    if (at.x >= args.size || at.y >= width) continue;
    rest[at.x][at.y] = GET(args.b, batch, in_memory(at.x), first + at.y);
  }

  // The fewer the columns, the more threads share each.
  const uint lanes = 1u << findMSB(2 * width - 1);
  const uint column = THREAD & (lanes - 1);
  const uint member = THREAD / lanes;
  const uint team = WORKGROUP_SIZE / lanes;
  for (uint step = 0; step < args.size; ++step) {
    barrier();
    if (column < width && step + 1 + member < args.size) {
      const Number factor = n_neg(solved(step, column));
      for (uint row = step + 1 + member; row < args.size; row += team) {
        rest[row][column] = n_fma(triangle[row][step], factor, rest[row][column]);
      }
    }
  }

  for (uint i = THREAD; i < SIDE * STRIP; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.b, i, SIDE, STRIP);
    if (at.x >= args.size || at.y >= width) continue;
    SET(args.b, batch, in_memory(at.x), first + at.y, solved(at.x, at.y));
  }
}
