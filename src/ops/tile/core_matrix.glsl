// The inner product on matrix cores. A subgroup accumulates PART_M x PART_N sums as a grid of
// fragments. A slice is FRAGMENT_K values of k. TILE_M and TILE_N are multiples of 16.
//
// An fp32 operand has two planes, of high and low parts (see pairs.glsl), and three slices
// for the same k: high by high, high by low, and low by high.

#define PLANES (SIZE(IN) / 2)
#if PLANES == 2
#include "ops/tile/pairs.glsl"
#endif

const uint TERMS = PLANES == 2 ? 3 : 1;
const uint SLICES = TILE_K / FRAGMENT_K * TERMS;
const uint FRAGMENTS_M = PART_M / FRAGMENT_M;
const uint FRAGMENTS_N = PART_N / FRAGMENT_N;

// Shared tiles keep the operand's orientation, in chunks of 8 elements. An odd pitch puts the rows
// of a fragment in different banks. Lines along k lie side by side, in 16 rows that alone are
// padded.
const uint CHUNKS_K = TILE_K / 8;
#define PITCH(lines, along_k) (((along_k) ? (lines) / 16 * CHUNKS_K : (lines) / 8) + 1)
#define PLANE(lines, along_k) (((along_k) ? 16 : TILE_K) * PITCH(lines, along_k))
#define OFFSET(lines, along_k, line, k)                                            \
  ((along_k) ? (line) % 16 * PITCH(lines, true) + (line) / 16 * CHUNKS_K + (k) / 8 \
             : (k) * PITCH(lines, false) + (line) / 8)
#ifdef LEAN
#define IS_TURNED(along_k, width) (!bool(along_k) && (width) == 8)  // see fragments.glsl
#else
#define IS_TURNED(along_k, width) false
#endif
const bool A_LIES_ALONG_K = bool(A_ALONG_K) || IS_TURNED(A_ALONG_K, A_WIDTH);
const bool B_LIES_ALONG_K = bool(B_ALONG_K) || IS_TURNED(B_ALONG_K, B_WIDTH);
const uint A_SIZE = PLANES * PLANE(TILE_M, A_LIES_ALONG_K);
const uint B_SIZE = PLANES * PLANE(TILE_N, B_LIES_ALONG_K);

// The sums leave through the same memory, a row of fragments for each subgroup at a time.
const uint STRIP_PITCH = PART_N / 4 + 2;
const uint STRIP_SIZE = FRAGMENT_M * STRIP_PITCH;
shared uvec4 tiles[max(STAGES * (A_SIZE + B_SIZE), WORKGROUP_SIZE / SUBGROUP_SIZE * STRIP_SIZE)];
#if EMULATES_SUBGROUPS
#include "ops/tile/emulated_fragments.glsl"
#endif

FragmentA slices_a[2][FRAGMENTS_M];
FragmentB slices_b[2][FRAGMENTS_N];
FragmentC sums[FRAGMENTS_M][FRAGMENTS_N];

uint part_row() { return gl_SubgroupID / (TILE_N / PART_N) * PART_M; }
uint part_column() { return gl_SubgroupID % (TILE_N / PART_N) * PART_N; }

// Short lines along k are stored several at once. Those that are CHUNKS_K apart share no bank.
uint loaded_line(uint line) {
  const uint AT_ONCE = CHUNKS_K == 2 || CHUNKS_K == 4 ? 8 / CHUNKS_K : 1;
  return (line & ~7u) + line % AT_ONCE * CHUNKS_K + line % 8 / AT_ONCE;
}

// `element` is the place in its chunk of the first of `width` halves.
void stash_halves(uint chunk, uint element, uint width, uvec4 words) {
  if (width == 8) {
    tiles[chunk] = words;
  } else if (width == 4) {
    tiles[chunk][element / 4 * 2] = words.x;
    tiles[chunk][element / 4 * 2 + 1] = words.y;
  } else {
    // The neighbouring thread holds the other half of the word.
    const uint word = words.x | subgroupShuffleXor(words.x, 1) << 16;
    if (element % 2 == 0) tiles[chunk][element / 2] = word;
  }
}

void stash_piece(uint base, uint lines, bool along_k, uint width, uvec2 at, Piece piece) {
  if (IS_TURNED(along_k, width)) {
    const uint first = base + OFFSET(lines, true, at.x + at.y % 2 * 4, at.y);
    [[unroll]] for (uint i = 0; i < 4; ++i)
      tiles[first + i * PITCH(lines, true)][at.y % 8 / 2] = piece[i];
    return;
  }
  const uint chunk = base + OFFSET(lines, along_k, at.x, at.y);
  const uint element = (along_k ? at.y : at.x) % 8;
#if PLANES == 2
  uvec4 high, low;
  split_in_pairs(piece, high, low);
  stash_halves(chunk, element, width, pack_parts(high));
  stash_halves(chunk + PLANE(lines, along_k), element, width, pack_parts(low));
#else
  stash_halves(chunk, element, width, piece);
#endif
}

void clear_sums() {
  [[unroll]] for (uint i = 0; i < FRAGMENTS_M; ++i) {
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j)
      sums[i][j] = FragmentC(0.0);
  }
}

// The high planes meet first, so that a sum that overflows takes their sign.
void load_slice(uint slot, uint stage, uint slice) {
  const bool a_along_k = A_LIES_ALONG_K;
  const bool b_along_k = B_LIES_ALONG_K;
  const uint a_plane = slice % TERMS == 2 ? A_SIZE / 2 : 0;
  const uint b_plane = slice % TERMS == 1 ? B_SIZE / 2 : 0;
  const uint a = stage + a_plane + OFFSET(TILE_M, a_along_k, part_row(), 0);
  const uint b = stage + A_SIZE + b_plane + OFFSET(TILE_N, b_along_k, part_column(), 0);
  const uint k = slice / TERMS * FRAGMENT_K;
  [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {
    coopMatLoad(slices_b[slot][j], tiles, b + OFFSET(TILE_N, b_along_k, j * FRAGMENT_N, k),
                PITCH(TILE_N, b_along_k), b_along_k ? COLUMN_MAJOR : ROW_MAJOR);
  }
  [[unroll]] for (uint i = 0; i < FRAGMENTS_M; ++i) {
    coopMatLoad(slices_a[slot][i], tiles, a + OFFSET(TILE_M, a_along_k, i * FRAGMENT_M, k),
                PITCH(TILE_M, a_along_k), a_along_k ? ROW_MAJOR : COLUMN_MAJOR);
  }
}

// The bounds must be constants where they stand, or the sums leave the registers.
#define MULTIPLY_ROWS(slot, first, end)                                \
  [[unroll]] for (uint i = first; i < end; ++i) {                      \
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {                \
      MULTIPLY_INTO(sums[i][j], slices_a[slot][i], slices_b[slot][j]); \
    }                                                                  \
  }

void multiply_slice(uint slot) { MULTIPLY_ROWS(slot, 0, FRAGMENTS_M) }
void multiply_upper_rows() { MULTIPLY_ROWS(0, 0, FRAGMENTS_M / 2) }
void multiply_lower_rows() { MULTIPLY_ROWS(0, FRAGMENTS_M / 2, FRAGMENTS_M) }

#ifdef LEAN
void multiply_stage(uint stage) {
  [[dont_unroll]] for (uint slice = 0; slice < SLICES; ++slice) {
    load_slice(0, stage, slice);
    multiply_slice(0);
  }
}
#endif

void move_slice() {
  slices_a[0] = slices_a[1];
  slices_b[0] = slices_b[1];
}

// A subgroup stores its strip in passes, of four sums for each thread.
const uint STRIP_QUADS = PART_N / 4;
const uint PASSES = FRAGMENT_M * STRIP_QUADS / SUBGROUP_SIZE;
const uint PASSES_AT_ONCE = PASSES % 4 == 0 ? 4 : PASSES % 2 == 0 ? 2 : 1;

// The row and the first column, within the strip.
uvec2 place_in_strip(uint pass) {
  const uint lane = gl_SubgroupInvocationID;
  if (SUBGROUP_SIZE % STRIP_QUADS == 0) {
    return uvec2(pass * (SUBGROUP_SIZE / STRIP_QUADS) + lane / STRIP_QUADS, lane % STRIP_QUADS * 4);
  }
  const uint quad = pass * SUBGROUP_SIZE + lane;
  return uvec2(quad / STRIP_QUADS, quad % STRIP_QUADS * 4);
}

vec4 read_strip(uint strip, uvec2 at) {
  return uintBitsToFloat(tiles[strip + at.x * STRIP_PITCH + at.y / 4]);
}

#if STORES_SINGLY
void store_strip(TileGrid grid, uint strip, uint m, uint n) {
  const uint count = m < grid.m ? min(grid.m - m, FRAGMENT_M) * PART_N : 0;
  [[dont_unroll]] for (uint first = 0; first < count; first += 4 * SUBGROUP_SIZE) {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint element = first + i * SUBGROUP_SIZE + gl_SubgroupInvocationID;
      const uvec2 at = uvec2(element / PART_N, element % PART_N);
      const uint sum = tiles[strip + at.x * STRIP_PITCH + at.y / 4][at.y % 4];
      if (element < count && n + at.y < grid.n)
        store_result(m + at.x, n + at.y, vec4(uintBitsToFloat(sum)));
    }
  }
}
#else
void store_strip(TileGrid grid, uint strip, uint m, uint n) {
  // Without checks between them, several passes wait for memory together.
  if (m + FRAGMENT_M <= grid.m && n + PART_N <= grid.n) {
    [[dont_unroll]] for (uint first = 0; first < PASSES; first += PASSES_AT_ONCE) {
      vec4 values[PASSES_AT_ONCE];
      [[unroll]] for (uint i = 0; i < PASSES_AT_ONCE; ++i)
        values[i] = read_strip(strip, place_in_strip(first + i));
      [[unroll]] for (uint i = 0; i < PASSES_AT_ONCE; ++i) {
        const uvec2 at = place_in_strip(first + i);
        store_result(m + at.x, n + at.y, values[i]);
      }
    }
    return;
  }
  [[dont_unroll]] for (uint pass = 0; pass < PASSES; ++pass) {
    const uvec2 at = place_in_strip(pass);
    if (m + at.x < grid.m && n + at.y < grid.n)
      store_result(m + at.x, n + at.y, read_strip(strip, at));
  }
}
#endif

// `sums` stays in registers only if every index into it is a constant. Otherwise the whole product
// is 9 times slower.
#define SPILL_ROW(i)                                                                         \
  case i:                                                                                    \
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {                                      \
      coopMatStore(sums[i % FRAGMENTS_M][j], tiles, strip + j * FRAGMENT_N / 4, STRIP_PITCH, \
                   ROW_MAJOR);                                                               \
    }                                                                                        \
    break

void spill_row(uint row, uint strip) {
  switch (row) {
    SPILL_ROW(0);
#if PART_M / FRAGMENT_M > 1
    SPILL_ROW(1);
#endif
#if PART_M / FRAGMENT_M > 2
    SPILL_ROW(2);
    SPILL_ROW(3);
#endif
#if PART_M / FRAGMENT_M > 4
    SPILL_ROW(4);
    SPILL_ROW(5);
    SPILL_ROW(6);
    SPILL_ROW(7);
#endif
#if PART_M / FRAGMENT_M > 8
#error "a subgroup's part may be at most 8 fragments tall"
#endif
  }
}

// The loop stays rolled, as store_result() may hold a whole fused epilogue.
void store_sums(TileGrid grid) {
  const uint strip = gl_SubgroupID * STRIP_SIZE;
  barrier();
  [[dont_unroll]] for (uint row = 0; row < FRAGMENTS_M; ++row) {
    spill_row(row, strip);
    share_in_subgroup();
    store_strip(grid, strip, tile.m + part_row() + row * FRAGMENT_M, tile.n + part_column());
    share_in_subgroup();
  }
}
