// A batch of products of strided matrices.

#include "ops/tile/tile.glsl"

// After tile.glsl, which enables extensions.
#include "ops/matmul/arguments.glsl"

uint open_a(uint m, uint k) { return offset_in(args.a_strides, uvec3(tile.batch, m, k)); }
uint open_b(uint n, uint k) { return offset_in(args.b_strides, uvec3(tile.batch, n, k)); }
#include "ops/matmul/strided.glsl"

void store_result(uint m, uint n, vec4 sums) {
  const uint matrix = tile.split * args.batches + tile.batch;
  store_output(args.result, uvec3(matrix, m, n), args.grid.n - n, sums);
}

#include "ops/tile/product.glsl"

void run(uint group) { multiply_tile(args.grid, group); }
