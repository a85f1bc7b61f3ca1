// Fetches both operands, one step of TILE_K at a time.

#define OF(name) name##_a
#define Cursor CursorA
#define ALONG_K bool(A_ALONG_K)
#define WIDTH A_WIDTH
#define LINES TILE_M
#if CORE == CORE_DIRECT
#define LOADERS 1
#define LOADER 0u
#else
#define LOADERS WORKGROUP_SIZE
#define LOADER FRESH_THREAD
#endif
#include "ops/tile/pieces.glsl"

#define OF(name) name##_b
#define Cursor CursorB
#define ALONG_K bool(B_ALONG_K)
#define WIDTH B_WIDTH
#if CORE == CORE_DIRECT
#define LINES PART_N
#define LOADERS 1
#define LOADER 0u
#else
#define LINES TILE_N
#define LOADERS WORKGROUP_SIZE
#define LOADER FRESH_THREAD
#endif
#include "ops/tile/pieces.glsl"

// Fetches the last step, the only one that can be partial, and returns how many others there are.
// Taking it first keeps every check out of the main loop.
uint fetch_first(TileGrid grid, uint first_column) {
  const uint others = (max(tile.k_end - tile.k_begin, 1) - 1) / TILE_K;
  tile.k = tile.k_begin + others * TILE_K;
  fetch_partial_a(tile.m, grid.m);
  fetch_partial_b(first_column, grid.n);
  tile.k = tile.k_begin;
  open_pieces_a(tile.m, grid.m);
  open_pieces_b(first_column, grid.n);
  return others;
}

// Comes between each fetch and the use of its pieces.
void decode_step() {
#ifdef DECODES_A
  [[unroll]] for (uint i = 0; i < COUNT_a; ++i)
    pieces_a[i] = decode_a(pieces_a[i]);
#endif
#ifdef DECODES_B
  [[unroll]] for (uint i = 0; i < COUNT_b; ++i)
    pieces_b[i] = decode_b(pieces_b[i]);
#endif
}

// Fetches a whole step, and then moves to the next one if `onward`.
void fetch_step(bool onward) {
  fetch_step_a(onward);
  fetch_step_b(onward);
  if (onward) tile.k += TILE_K;
}
