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

// Multiplies the first (0) or second (1) half of a slice's rows.
void multiply_half(uint slot, uint which) {
  [[unroll]] for (uint i = which * FRAGMENTS_M / 2; i < (which + 1) * FRAGMENTS_M / 2; ++i) {
    [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {
      sums[i][j] = coopMatMulAdd(slices_a[slot][i], slices_b[slot][j], sums[i][j]);
    }
  }
}

// Unlike subgroupBarrier(), this does not wait for stores to device memory.
void share_in_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
}

void store_quad(TileGrid grid, uint strip, uint quad, bool inside) {
  const uint row = quad / (PART_N / 4);
  const uint column = quad % (PART_N / 4);
  const uint m = tile.m + part_row() + strip * FRAGMENT_M + row;
  const uint n = tile.n + part_column() + column * 4;
  const uvec4 bits = tiles[gl_SubgroupID * STRIP_SIZE + row * STRIP_PITCH + column];
  if (inside || (m < grid.m && n < grid.n)) store_result(m, n, uintBitsToFloat(bits));
}

void stage_strip(uint strip) {
  [[unroll]] for (uint j = 0; j < FRAGMENTS_N; ++j) {
    coopMatStore(sums[strip][j], tiles, gl_SubgroupID * STRIP_SIZE + j * FRAGMENT_N / 4,
                 STRIP_PITCH, ROW_MAJOR);
  }
}

void store_strip(TileGrid grid, uint strip) {
  const uint QUADS = FRAGMENT_M * PART_N / 4;
  share_in_subgroup();
  // Without branches between them, the reads of shared memory overlap.
  if (IS_SOFTWARE == 0 && grid.m - tile.m >= TILE_M && grid.n - tile.n >= TILE_N) {
    [[unroll]] for (uint first = 0; first < QUADS; first += SUBGROUP_SIZE) {
      store_quad(grid, strip, first + gl_SubgroupInvocationID, true);
    }
  } else {
    [[dont_unroll]] for (uint quad = gl_SubgroupInvocationID; quad < QUADS; quad += SUBGROUP_SIZE) {
      store_quad(grid, strip, quad, false);
    }
  }
  share_in_subgroup();
}

// `sums` stays in registers only while every index into it is a constant, and a driver may decline
// to unroll a loop as large as this one.
void store_sums(TileGrid grid) {
  barrier();
#if XP & 16
  [[dont_unroll]] for (uint strip = 0; strip < FRAGMENTS_M; ++strip) {
    [[unroll]] for (uint i = 0; i < FRAGMENTS_M; ++i) {
      if (i == strip) stage_strip(i);
    }
    store_strip(grid, strip);
  }
#else
#define STRIP(i) if (i < FRAGMENTS_M) { stage_strip(i % FRAGMENTS_M); store_strip(grid, i); }
  STRIP(0) STRIP(1) STRIP(2) STRIP(3) STRIP(4) STRIP(5) STRIP(6) STRIP(7)
#endif
}
