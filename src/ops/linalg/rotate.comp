// Multiplies SIDE rows of a pair of blocks of columns by the pair's rotation, in place.
#include "codegen/glsl/numbers.glsl"
#include "ops/linalg/matrix.glsl"
#include "ops/linalg/pairs.glsl"

struct Args {
  Matrix a;
  Address rotations;
  uint rows;
  uint columns;
  Divisor strips;  // of rows
  Divisor games;
  uint round;
  uint conjugates;
};
#include "codegen/glsl/arguments.glsl"

shared Number strip[SIDE][SIDE + 1];
shared Number rotation[SIDE][SIDE + 1];

void run(uint group) {
  uint pair = group;
  const uint first = peel(pair, args.strips) * SIDE;
  uint batch = pair;
  const uvec2 blocks = players_of(peel(batch, args.games), args.round, 2 * args.games.value);
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const Number factor = LOAD(X, args.rotations, pair * SIDE * SIDE + i);
    rotation[i / SIDE][i % SIDE] = args.conjugates != 0 ? n_conj(factor) : factor;
    const uvec2 at = place_in_block(args.a, i, SIDE, SIDE);
    const uvec2 place = uvec2(first + at.x, place_of(at.y, blocks));
    strip[at.x][at.y] = place.x < args.rows && place.y < args.columns
                            ? GET(args.a, batch, place.x, place.y)
                            : Number(0);
  }
  barrier();
  for (uint i = THREAD; i < SIDE * SIDE; i += WORKGROUP_SIZE) {
    const uvec2 at = place_in_block(args.a, i, SIDE, SIDE);
    const uvec2 place = uvec2(first + at.x, place_of(at.y, blocks));
    if (place.x >= args.rows || place.y >= args.columns) continue;
    // The diagonal's term is the largest once the angles are small, so it is added last.
    Number sum = Number(0);
    for (uint k = 1; k <= SIDE; ++k) {
      const uint line = (at.y + k) % SIDE;
      sum = n_fma(strip[at.x][line], rotation[line][at.y], sum);
    }
    SET(args.a, batch, place.x, place.y, sum);
  }
}
