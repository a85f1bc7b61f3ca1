// Defines multiply_tile(). See tile.glsl for what must come before it.

#if CORE == CORE_DIRECT
#include "ops/tile/core_direct.glsl"
#else

// A core lays out STAGES shared buffers of A_SIZE + B_SIZE, and multiplies one in SLICES slices.
#if CORE == CORE_FMA
#include "ops/tile/core_fma.glsl"
#else
#include "ops/tile/core_matrix.glsl"
#endif
#include "ops/tile/operands.glsl"

void stash(uint stage) {
  stash_a(stage);
  stash_b(stage + A_SIZE);
}

// The next step comes from memory while this one is multiplied.
void multiply_tile(TileGrid grid, uint group) {
  locate_tile(grid, group);
  uint remaining = fetch_first(grid, tile.n);
  clear_sums();
  uint stage = 0;
  stash(stage);
  barrier();
#if CORE == CORE_MATRIX
  // Matrix cores wait for memory, so the whole step comes between a fetch and its use.
  [[dont_unroll]] while (true) {
    if (remaining != 0) fetch_next();
    [[unroll]] for (uint slice = 0; slice < SLICES; ++slice) {
      load_slice(0, stage, slice);
      multiply_slice(0);
    }
    if (remaining == 0) break;
    --remaining;
    if (STAGES == 1) barrier();
    if (STAGES == 2) stage = A_SIZE + B_SIZE - stage;
    stash(stage);
    barrier();
  }
#else
  // The next slice comes from shared memory while this one is multiplied, across the barrier too.
  load_slice(0, stage, 0);
  [[dont_unroll]] while (true) {
    if (remaining != 0) fetch_next();
    [[unroll]] for (uint slice = 0; slice + 1 < SLICES; ++slice) {
      load_slice((slice + 1) % 2, stage, slice + 1);
      multiply_slice(slice % 2);
    }
    if (remaining == 0) break;
    --remaining;
    if (STAGES == 1) barrier();
    if (STAGES == 2) stage = A_SIZE + B_SIZE - stage;
    stash(stage);
    barrier();
    load_slice(0, stage, 0);
    multiply_slice(1);
  }
  multiply_slice(1);
#endif
  store_sums(grid);
}

#endif
