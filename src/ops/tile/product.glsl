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

uint stage;      // where the step that is being multiplied starts in shared memory
uint remaining;  // the steps after it

void multiply_slice(uint slot) {
  multiply_half(slot, 0);
  multiply_half(slot, 1);
}

// Moves a step from registers to shared memory, and starts to refill the registers.
void stash(uint set) {
  stash_a(set, stage);
  stash_b(set, stage + A_SIZE);
#if (XP & 2) == 0
  if (remaining >= DEPTH) fetch_next(set);
#endif
}

// Multiplies a step and brings in the next, from that set of registers. False after the last.
void multiply_step(uint set) {
#if XP & 2
  if (remaining >= DEPTH) fetch_next((set + DEPTH - 1) % DEPTH);
#endif
#if XP & 1
  [[unroll]] for (uint slice = 0; slice < SLICES; ++slice) {
    load_slice(0, stage, slice);
    multiply_slice(0);
  }
#else
  [[unroll]] for (uint slice = 0; slice + 1 < SLICES; ++slice) {
    load_slice((slice + 1) % 2, stage, slice + 1);
    multiply_slice(slice % 2);
  }
#endif
}

void change_step(uint set) {
  --remaining;
#if STAGES == 1
  barrier();
#else
  stage = A_SIZE + B_SIZE - stage;
#endif
  stash(set);
#if XP & 4
  multiply_half(1, 0);
#endif
  barrier();
#if (XP & 1) == 0
  load_slice(0, stage, 0);
#if (XP & 4) == 0
  multiply_half(1, 0);
#endif
  multiply_half(1, 1);
#endif
}

// Two pipelines hide the latencies: the next DEPTH steps come from memory while this one is
// multiplied, and the next slice comes from shared memory while this one is, across the barrier too.
void multiply_tile(TileGrid grid, uint group) {
  locate_tile(grid, group);
  remaining = fetch_first(grid, tile.n);
  [[unroll]] for (uint set = 1; set < DEPTH; ++set) {
    if (remaining >= set) fetch_next(set);
  }
  clear_sums();
  stage = 0;
  stash(0);
  barrier();
#if (XP & 1) == 0
  load_slice(0, stage, 0);
#endif
  [[dont_unroll]] while (true) {
#if DEPTH > 1
    multiply_step(1);
    if (remaining == 0) break;
    change_step(1);
#endif
#if DEPTH > 2
    multiply_step(2);
    if (remaining == 0) break;
    change_step(2);
#endif
    multiply_step(0);
    if (remaining == 0) break;
    change_step(0);
  }
#if (XP & 1) == 0
  multiply_slice(1);
#endif
  store_sums(grid);
}

#endif
