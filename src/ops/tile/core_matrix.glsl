// The inner product on matrix cores. A subgroup accumulates PART_M x PART_N sums as a grid of
// fragments. A slice is FRAGMENT_K values of k.

const uint SLICES = TILE_K / FRAGMENT_K;
const uint FRAGMENTS_M = PART_M / FRAGMENT_M;
const uint FRAGMENTS_N = PART_N / FRAGMENT_N;

// Shared tiles keep the operand's orientation, in units of 8 elements. An odd pitch puts the rows
// of a fragment in different banks.
#define PITCH(lines, along_k) (((along_k) ? TILE_K : (lines)) / 8 + 1)
#define OFFSET(lines, along_k, line, k) \
  ((along_k) ? (line) * PITCH(lines, true) + (k) / 8 : (k) * PITCH(lines, false) + (line) / 8)
const uint A_SIZE = (bool(A_ALONG_K) ? TILE_M : TILE_K) * PITCH(TILE_M, bool(A_ALONG_K));
const uint B_SIZE = (bool(B_ALONG_K) ? TILE_N : TILE_K) * PITCH(TILE_N, bool(B_ALONG_K));

// The sums leave through the same memory, a row of fragments for each subgroup at a time.
const uint STRIP_PITCH = PART_N / 4 + 2;
const uint STRIP_SIZE = FRAGMENT_M * STRIP_PITCH;
shared uvec4 tiles[max(STAGES * (A_SIZE + B_SIZE), WORKGROUP_SIZE / SUBGROUP_SIZE * STRIP_SIZE)];

FragmentA slices_a[2][FRAGMENTS_M];
FragmentB slices_b[2][FRAGMENTS_N];
FragmentC sums[FRAGMENTS_M][FRAGMENTS_N];

uint part_row() { return gl_SubgroupID / (TILE_N / PART_N) * PART_M; }
uint part_column() { return gl_SubgroupID % (TILE_N / PART_N) * PART_N; }

void stash_piece(uint base, uint lines, bool along_k, uint width, uvec2 at, Piece piece) {
  const uint index = base + OFFSET(lines, along_k, at.x, at.y);
  if (width == 8) {
    tiles[index] = piece;
  } else {
    // The neighbouring thread holds the other half of the word.
    const uint word = piece.x | subgroupShuffleXor(piece.x, 1) << 16;
    const uint element = (along_k ? at.y : at.x) % 8;
    if (element % 2 == 0) tiles[index][element / 2] = word;
  }
}

void clear_sums() {
  [[unroll]] for (uint i = 0; i < FRAGMENTS_M; ++i) {
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j)
      sums[i][j] = FragmentC(0.0);
  }
}

void load_slice(uint slot, uint stage, uint slice) {
  const bool a_along_k = bool(A_ALONG_K);
  const bool b_along_k = bool(B_ALONG_K);
  const uint a = stage + OFFSET(TILE_M, a_along_k, part_row(), 0);
  const uint b = stage + A_SIZE + OFFSET(TILE_N, b_along_k, part_column(), 0);
  const uint k = slice * FRAGMENT_K;
  [[unroll]] for (uint i = 0; i < FRAGMENTS_M; ++i) {
    coopMatLoad(slices_a[slot][i], tiles, a + OFFSET(TILE_M, a_along_k, i * FRAGMENT_M, k),
                PITCH(TILE_M, a_along_k), a_along_k ? ROW_MAJOR : COLUMN_MAJOR);
  }
  [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {
    coopMatLoad(slices_b[slot][j], tiles, b + OFFSET(TILE_N, b_along_k, j * FRAGMENT_N, k),
                PITCH(TILE_N, b_along_k), b_along_k ? COLUMN_MAJOR : ROW_MAJOR);
  }
}

void multiply_slice(uint slot) {
  [[unroll]] for (uint i = 0; i < FRAGMENTS_M; ++i) {
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {
      sums[i][j] = coopMatMulAdd(slices_a[slot][i], slices_b[slot][j], sums[i][j]);
    }
  }
}

void store_strip(TileGrid grid, uint strip, uint first_row) {
  const uint RUN = PART_N / 4;
  [[unroll]] for (uint first = 0; first < FRAGMENT_M * RUN; first += SUBGROUP_SIZE) {
    const uint row = (first + gl_SubgroupInvocationID) / RUN;
    const uint column = (first + gl_SubgroupInvocationID) % RUN;
    const uint m = first_row + row;
    const uint n = tile.n + part_column() + column * 4;
    const vec4 values = uintBitsToFloat(tiles[strip + row * STRIP_PITCH + column]);
    if (m < grid.m && n < grid.n) store_result(m, n, values);
  }
}

// Unlike subgroupBarrier(), this does not wait for stores to device memory.
void share_in_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
}

// `sums` stays in registers only if every index into it is a constant before functions are inlined.
// A driver may leave a loop over the strips rolled, which makes the whole product 9 times slower.
#define STORE_STRIP(index)                                                                 \
  if (index < FRAGMENTS_M) {                                                               \
    const uint i = index % FRAGMENTS_M;                                                    \
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {                                    \
      coopMatStore(sums[i][j], tiles, strip + j * FRAGMENT_N / 4, STRIP_PITCH, ROW_MAJOR); \
    }                                                                                      \
    share_in_subgroup();                                                                   \
    store_strip(grid, strip, tile.m + part_row() + i * FRAGMENT_M);                        \
    share_in_subgroup();                                                                   \
  }

void store_sums(TileGrid grid) {
  const uint strip = gl_SubgroupID * STRIP_SIZE;
  barrier();
  STORE_STRIP(0);
  STORE_STRIP(1);
  STORE_STRIP(2);
  STORE_STRIP(3);
#if PART_M / FRAGMENT_M > 4
  STORE_STRIP(4);
  STORE_STRIP(5);
  STORE_STRIP(6);
  STORE_STRIP(7);
#endif
#if PART_M / FRAGMENT_M > 8
#error "a subgroup's part may be at most 8 fragments tall"
#endif
}
