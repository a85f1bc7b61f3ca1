// A batch of products of strided matrices.

#include "ops/tile/output.glsl"
#include "ops/tile/tile.glsl"

// Strides are those of the batch, the line (a row of A, a column of B) and k.
struct Args {
  Output result;
  Address a;
  Address b;
  uvec3 a_strides;
  uvec3 b_strides;
  TileGrid grid;
  uint batches;
};
#include "codegen/glsl/arguments.glsl"

#define CursorA Address
#define CursorB Address

Address open(Address base, uvec3 strides, uint line, uint k) {
  return ADVANCE(IN, base, offset_in(strides, uvec3(tile.batch, line, k)));
}
Address open_a(uint m, uint k) { return open(args.a, args.a_strides, m, k); }
Address open_b(uint n, uint k) { return open(args.b, args.b_strides, n, k); }

Piece fetch_a(Address at) { return A_WIDTH == 1 ? load_narrow(at) : load_wide(at); }
Piece fetch_b(Address at) { return B_WIDTH == 1 ? load_narrow(at) : load_wide(at); }

void advance_a(inout Address at) { at = ADVANCE(IN, at, TILE_K * args.a_strides.z); }
void advance_b(inout Address at) { at = ADVANCE(IN, at, TILE_K * args.b_strides.z); }

void store_result(uint m, uint n, vec4 sums) {
  const uint matrix = tile.split * args.batches + tile.batch;
  store_output(args.result, uvec3(matrix, m, n), args.grid.n - n, sums);
}

#include "ops/tile/product.glsl"

void run(uint group) { multiply_tile(args.grid, group); }
