// The inner product for software drivers, where threads are the lanes of a CPU's vector and shared
// memory only adds copies. All lanes read the same rows of A, which is a cheap broadcast, and each
// gathers its own columns of B.

#include "ops/tile/operands.glsl"

vec4 sums[TILE_M];

void multiply_step() {
  decode_step();
  [[unroll]] for (uint k = 0; k < TILE_K; ++k) {
    const vec4 b = vec4(value_b(0, k), value_b(1, k), value_b(2, k), value_b(3, k));
    [[unroll]] for (uint i = 0; i < TILE_M; ++i)
      sums[i] = fma(vec4(value_a(i, k)), b, sums[i]);
  }
}

void multiply_tile(TileGrid grid, uint group) {
  locate_tile(grid, group);
  const uint n = tile.n + THREAD * PART_N;
  [[unroll]] for (uint i = 0; i < TILE_M; ++i)
    sums[i] = vec4(0);
  if (tile.k_end != tile.k_begin) {
    uint remaining = fetch_first(grid, n);
    multiply_step();
    // The test comes last, because lavapipe runs what follows a break once more.
    if (remaining != 0) {
      [[dont_unroll]] do {
        fetch_step(true);
        multiply_step();
      } while (--remaining != 0);
    }
  }
  // Indexing a copy keeps `sums` in registers, and the loop keeps the compile short.
  vec4 results[TILE_M] = sums;
  const uint rows = min(TILE_M, grid.m - tile.m);
  if (n >= grid.n) return;
  [[dont_unroll]] for (uint i = 0; i < rows; ++i)
    store_result(tile.m + i, n, results[i]);
}
