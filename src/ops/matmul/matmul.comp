// A batch of products of strided matrices.

#include "ops/tile/tile.glsl"

// After tile.glsl, which enables extensions.
#include "ops/matmul/arguments.glsl"

// Cursors count elements: whole addresses would take twice the registers.
#define CursorA uint
#define CursorB uint

uint open_a(uint m, uint k) { return offset_in(args.a_strides, uvec3(tile.batch, m, k)); }
uint open_b(uint n, uint k) { return offset_in(args.b_strides, uvec3(tile.batch, n, k)); }

Piece fetch(Address at, uint width) { return width == 1 ? load_narrow(at) : load_wide(at); }
Piece fetch_a(uint at) { return fetch(ADVANCE(IN, args.a, at), A_WIDTH); }
Piece fetch_b(uint at) { return fetch(ADVANCE(IN, args.b, at), B_WIDTH); }

void advance_a(inout uint at) { at += TILE_K * args.a_strides.z; }
void advance_b(inout uint at) { at += TILE_K * args.b_strides.z; }

void store_result(uint m, uint n, vec4 sums) {
  const uint matrix = tile.split * args.batches + tile.batch;
  store_output(args.result, uvec3(matrix, m, n), args.grid.n - n, sums);
}

#include "ops/tile/product.glsl"

void run(uint group) { multiply_tile(args.grid, group); }
