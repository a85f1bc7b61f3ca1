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
#include "ops/tile/afresh.glsl"
#include "ops/tile/operands.glsl"

void stash(uint stage) {
  stash_a(stage);
  stash_b(stage + A_SIZE);
}

// Stashes the fetched step where no thread is reading. A barrier must follow.
void stash_next(inout uint stage) {
  decode_step();
  if (STAGES == 1) barrier();
  if (STAGES == 2) stage = A_SIZE + B_SIZE - stage;
  stash(stage);
}

#ifdef LEAN
// A lean loop reads no slice ahead, and leaves its waits to be hidden by other subgroups. No branch
// surrounds the fetch, since Apple's GPUs would wait for memory at its end.
void multiply_steps(uint remaining) {
  uint stage = 0;
  barrier();
  [[dont_unroll]] for (; remaining != 0; --remaining) {
    fetch_step(true);
    multiply_stage(stage);
    forget_thread(remaining);
    stash_next(stage);
    barrier();
  }
  multiply_stage(stage);
}
#elif CORE == CORE_MATRIX
void multiply_all_but_last_slice(uint stage) {
  [[unroll]] for (uint slice = 1; slice < SLICES; ++slice) {
    load_slice(1, stage, slice);
    multiply_slice(0);
    move_slice();
  }
}

// Matrix cores wait for memory, so a fetch starts as soon as its registers are free. At the end it
// repeats the last step, as a branch would stop the driver from overlapping it with products. The
// last slice is multiplied around the second barrier, to fill the waits on both sides.
void multiply_steps(uint remaining) {
  uint stage = 0;
  if (remaining != 0) fetch_step(remaining > 1);
  barrier();
  load_slice(0, stage, 0);
  [[dont_unroll]] for (; remaining != 0; --remaining) {
    multiply_all_but_last_slice(stage);
    stash_next(stage);
    fetch_step(remaining > 2);
    multiply_upper_rows();
    barrier();
    load_slice(1, stage, 0);
    multiply_lower_rows();
    move_slice();
  }
  multiply_all_but_last_slice(stage);
  multiply_slice(0);
}
#else
// The next slice comes from shared memory while this one is multiplied, across the barrier too.
void multiply_steps(uint remaining) {
  uint stage = 0;
  barrier();
  load_slice(0, stage, 0);
  [[dont_unroll]] while (true) {
    if (remaining != 0) fetch_step(true);
    [[unroll]] for (uint slice = 0; slice + 1 < SLICES; ++slice) {
      load_slice((slice + 1) % 2, stage, slice + 1);
      multiply_slice(slice % 2);
    }
    if (remaining == 0) break;
    --remaining;
    stash_next(stage);
    barrier();
    load_slice(0, stage, 0);
    multiply_slice(1);
  }
  multiply_slice(1);
}
#endif

// The next step comes from memory while this one is multiplied.
void multiply_tile(TileGrid grid, uint group) {
  locate_tile(grid, group);
  forget_thread(0);
  const uint remaining = fetch_first(grid, tile.n);
  clear_sums();
  decode_step();
  stash(0);
  multiply_steps(remaining);
  store_sums(grid);
}

#endif
