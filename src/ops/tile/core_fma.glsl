// The inner product of plain multiply-adds. A thread accumulates PART_M x PART_N sums, in blocks of
// 4 x 4 that are spread over the tile. A slice is one value of k.

const uint SLICES = TILE_K;
const uint THREADS_M = TILE_M / PART_M;  // a multiple of 4
const uint THREADS_N = TILE_N / PART_N;  // 4, or a multiple of 8

// Shared tiles are [k][line] in units of vec4. Padding spreads a transposing store over the banks.
#ifdef LEAN
#define PADDING(k) (k)  // a rolled loop steps evenly
#else
#define PADDING(k) ((k) + (k) / 8 * 2)
#endif
#define ROW_START(lines, along_k, k) ((k) * ((lines) / 4) + ((along_k) ? PADDING(k) : 0))
const uint A_SIZE = ROW_START(TILE_M, bool(A_ALONG_K), TILE_K);
const uint B_SIZE = ROW_START(TILE_N, bool(B_ALONG_K), TILE_K);
shared vec4 tiles[STAGES * (A_SIZE + B_SIZE)];

vec4 slices_a[2][PART_M / 4];
vec4 slices_b[2][PART_N / 4];
vec4 sums[PART_M][PART_N / 4];

// Each 32 threads cover 4 x 8 blocks. Within four neighbours, two share a row and two a column,
// which lets the hardware serve their 16-byte reads in half the cycles.
#if TILE_N / PART_N == 4
uint thread_row() { return THREAD / 8 * 2 + (THREAD & 1); }
uint thread_column() { return THREAD >> 1 & 3; }
#else
uint thread_row() { return THREAD / 32 / (THREADS_N / 8) * 4 + (THREAD & 1) + (THREAD >> 3 & 2); }
uint thread_column() { return THREAD / 32 % (THREADS_N / 8) * 8 + (THREAD >> 1 & 7); }
#endif

void stash_piece(uint base, uint lines, bool along_k, uint width, uvec2 at, Piece piece) {
  const uint first = base + ROW_START(lines, along_k, at.y) + at.x / 4;
  if (width == 4 && !along_k) {
    tiles[first] = vec4(element_of(piece, 0), element_of(piece, 1), element_of(piece, 2),
                        element_of(piece, 3));
  } else {
    [[unroll]] for (uint i = 0; i < width; ++i) {
      tiles[first + ROW_START(lines, along_k, i)][at.x % 4] = element_of(piece, i);
    }
  }
}

void clear_sums() {
  [[unroll]] for (uint i = 0; i < PART_M; ++i) {
    [[unroll]] for (uint j = 0; j < PART_N / 4; ++j)
      sums[i][j] = vec4(0);
  }
}

void load_slice_from(uint slot, uint a, uint b) {
  [[unroll]] for (uint i = 0; i < PART_M / 4; ++i)
    slices_a[slot][i] = tiles[a + i * THREADS_M];
  [[unroll]] for (uint j = 0; j < PART_N / 4; ++j)
    slices_b[slot][j] = tiles[b + j * THREADS_N];
}

void load_slice(uint slot, uint stage, uint k) {
  load_slice_from(slot, stage + thread_row() + ROW_START(TILE_M, bool(A_ALONG_K), k),
                  stage + thread_column() + A_SIZE + ROW_START(TILE_N, bool(B_ALONG_K), k));
}

void multiply_slice(uint slot) {
  [[unroll]] for (uint i = 0; i < PART_M; ++i) {
    [[unroll]] for (uint j = 0; j < PART_N / 4; ++j) {
      sums[i][j] = fma(vec4(slices_a[slot][i / 4][i % 4]), slices_b[slot][j], sums[i][j]);
    }
  }
}

#ifdef LEAN
// The loop stays rolled, or the driver would read slices ahead until it spilled.
void multiply_stage(uint stage) {
  uint a = stage + thread_row();
  uint b = stage + thread_column() + A_SIZE;
  [[dont_unroll]] for (uint first = 0; first < SLICES; first += SLICES_AT_ONCE) {
    [[unroll]] for (uint i = 0; i < SLICES_AT_ONCE; ++i) {
      load_slice_from(0, a, b);
      multiply_slice(0);
      a += ROW_START(TILE_M, bool(A_ALONG_K), 1);
      b += ROW_START(TILE_N, bool(B_ALONG_K), 1);
    }
  }
}
#endif

void store_sums(TileGrid grid) {
  [[unroll]] for (uint i = 0; i < PART_M; ++i) {
    const uint m = tile.m + (i / 4 * THREADS_M + thread_row()) * 4 + i % 4;
    [[unroll]] for (uint j = 0; j < PART_N / 4; ++j) {
      const uint n = tile.n + (j * THREADS_N + thread_column()) * 4;
      if (m < grid.m && n < grid.n) store_result(m, n, sums[i][j]);
    }
  }
}
