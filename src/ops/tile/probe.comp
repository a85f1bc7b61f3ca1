// A product that is compiled but never run, to see whether its tile spills: see budget.h.

#include "ops/tile/tile.glsl"

struct Args {
  Address a;
  Address b;
  Address result;
  TileGrid grid;
};
#include "codegen/glsl/arguments.glsl"

#define CursorA uint
#define CursorB uint

uint open_a(uint m, uint k) { return m * args.grid.k + k; }
uint open_b(uint n, uint k) { return k * args.grid.n + n; }
Piece fetch_a(uint at) { return load_narrow(ADVANCE(IN, args.a, at)); }
Piece fetch_b(uint at) { return load_narrow(ADVANCE(IN, args.b, at)); }
void advance_a(inout uint at) { at += TILE_K; }
void advance_b(inout uint at) { at += TILE_K * args.grid.n; }
void store_result(uint m, uint n, vec4 sums) { STORE4(IN, args.result, m * args.grid.n + n, sums); }

#include "ops/tile/product.glsl"

void run(uint group) { multiply_tile(args.grid, group); }
