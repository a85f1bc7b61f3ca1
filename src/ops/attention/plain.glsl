// The operations of scores.glsl on fp32 FMA units.
//
// A team of LANES threads shares a row. Operands pass through shared memory PANEL columns at a
// time, so that any head size fits. Rows there are an odd number of vectors apart, and threads take
// interleaved rows and columns, which keeps their reads in different banks.

#define TEAMS (WORKGROUP_SIZE / LANES)
#define OWN_ROWS (ROWS / TEAMS)
#define OWN_COLUMNS (COLUMNS / LANES)
#define PANEL_VECTORS (PANEL / 4)
#define OWN_PANEL_VECTORS (PANEL_VECTORS / LANES)
#define OWN_VECTORS (SLICE / 4 / LANES)
#define LEFT_PITCH ((PANEL > COLUMNS ? PANEL : COLUMNS) / 4 + 1)
#define RIGHT_PITCH (PANEL_VECTORS + 1)
// Of four neighbours, two share a row and two a column: their 16-byte reads take half the cycles.
#define LANE (FRESH_THREAD / 2 % LANES)
#define ROW_OF(i) (FRESH_THREAD % 2 + FRESH_THREAD / (2 * LANES) * 2 + (i) * TEAMS)
#define COLUMN_OF(j) (LANE + (j) * LANES)
#define BAND_ROWS ROWS
#define Held Matrix

struct Scores {
  float at[OWN_ROWS][OWN_COLUMNS];
};
struct Rows {
  float at[OWN_ROWS];
};
struct Sums {
  vec4 at[OWN_ROWS][OWN_VECTORS];
};

#define EACH_SCORE(i, j) UNROLLED(i, OWN_ROWS) UNROLLED(j, OWN_COLUMNS)
#define EACH(s, f) EACH_SCORE(i, j) s.at[i][j] = f(ROW_OF(i), COLUMN_OF(j), s.at[i][j])
#define EACH_WITH(s, f, other) \
  EACH_SCORE(i, j) s.at[i][j] = f(ROW_OF(i), COLUMN_OF(j), s.at[i][j], other.at[i][j])
#define EACH_BY_ROW(s, f, rows) \
  EACH_SCORE(i, j) s.at[i][j] = f(ROW_OF(i), COLUMN_OF(j), s.at[i][j], rows.at[i])
#define EACH_ROW(rows, f, other) \
  UNROLLED(i, OWN_ROWS) rows.at[i] = f(ROW_OF(i), LANE, rows.at[i], other.at[i])

shared vec4 left[ROWS * LEFT_PITCH];
shared vec4 right[COLUMNS * RIGHT_PITCH];

Matrix streams[2];
uint stream_row;

uint band_start() { return 0; }
Held hold(Matrix tile) { return tile; }
void open_streams(Matrix a, Matrix b, uint first) { streams = Matrix[2](a, b); }
void step_to(uint first, bool more) { stream_row = first; }

// A panel is fetched before the barrier that frees its place, to overlap the two waits.
#define COPIERS 4
#define PASSES(rows) (((rows) * COPIERS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)
#define EACH_COPY(rows) UNROLLED(pass, PASSES(rows)) UNROLLED(part, PANEL_VECTORS / COPIERS)
// Neighbouring copiers take rows that are four apart, and so write to different banks.
#define COPY_ROW                                                       \
  (FRESH_THREAD / 32 * 8 + (FRESH_THREAD & 4) + FRESH_THREAD / 8 % 4 + \
   pass * (WORKGROUP_SIZE / COPIERS))
#define COPY_VECTOR (FRESH_THREAD % COPIERS + part * COPIERS)
#define FETCH(name, count, tile, column)             \
  vec4 name[PASSES(count)][PANEL_VECTORS / COPIERS]; \
  EACH_COPY(count) name[pass][part] = fetch(tile, count, COPY_ROW, column + COPY_VECTOR * 4)
#define PLACE(name, count, target, pitch)                        \
  EACH_COPY(count)                                               \
  if (count * COPIERS % WORKGROUP_SIZE == 0 || COPY_ROW < count) \
  target[COPY_ROW * pitch + COPY_VECTOR] = name[pass][part]

// Rows past the end repeat the last one, which needs no branch. They only meet weights of zero.
vec4 fetch(Matrix tile, uint count, uint row, uint column) {
  const Address start = element_at(tile, min(row, min(count, tile.rows) - 1), 0, SIZE(IN));
#if SIZE(IN) == 4
  return uintBitsToFloat(Constant16(ADVANCE(IN, start, column)).value);
#else
  const uvec2 words = Constant8(ADVANCE(IN, start, column)).value;
  return vec4(PASTE(unpack2_, IN)(words.x), PASTE(unpack2_, IN)(words.y));
#endif
}

Scores correlate(Held held, uint slot) {
  forget_thread(stream_row + slot + 1);
  const Matrix tile = rows_from(streams[slot], stream_row, SIZE(IN));
  Scores scores;
  EACH_SCORE(i, j) scores.at[i][j] = 0.0;
  [[dont_unroll]] for (uint column = 0; column < HEAD; column += PANEL) {
    FETCH(own, ROWS, held, column);
    FETCH(other, COLUMNS, tile, column);
    barrier();
    PLACE(own, ROWS, left, LEFT_PITCH);
    PLACE(other, COLUMNS, right, RIGHT_PITCH);
    barrier();
    [[dont_unroll]] for (uint first = 0; first < PANEL_VECTORS; first += UNROLL) {
      UNROLLED(k, UNROLL) {
        vec4 a[OWN_ROWS];
        UNROLLED(i, OWN_ROWS) a[i] = left[ROW_OF(i) * LEFT_PITCH + first + k];
        UNROLLED(j, OWN_COLUMNS) {
          const vec4 b = right[COLUMN_OF(j) * RIGHT_PITCH + first + k];
          UNROLLED(e, 4)
          UNROLLED(i, OWN_ROWS) scores.at[i][j] = fma(a[i][e], b[e], scores.at[i][j]);
        }
      }
    }
  }
  forget_thread(stream_row + slot + 3);
  return scores;
}

// Each thread puts its weights side by side, so vector v holds columns that are LANES apart.
void place_weights(Scores weights) {
  UNROLLED(i, OWN_ROWS) UNROLLED(j, OWN_COLUMNS / 4) {
    left[ROW_OF(i) * LEFT_PITCH + COLUMN_OF(j)] =
        vec4(weights.at[i][4 * j], weights.at[i][4 * j + 1], weights.at[i][4 * j + 2],
             weights.at[i][4 * j + 3]);
  }
}

void accumulate_panel(inout Sums sums, Scores weights, Matrix tile, uint column, uint salt,
                      uint panel) {
  forget_thread(salt + panel);
  FETCH(other, COLUMNS, tile, column + panel * PANEL);
  barrier();
  if (panel == 0) place_weights(weights);
  PLACE(other, COLUMNS, right, RIGHT_PITCH);
  barrier();
  [[dont_unroll]] for (uint first = 0; first < COLUMNS / 4; first += UNROLL) {
    const uint first_source = first % LANES + first / LANES * (4 * LANES);
    UNROLLED(k, UNROLL) {
      vec4 a[OWN_ROWS];
      UNROLLED(i, OWN_ROWS) a[i] = left[ROW_OF(i) * LEFT_PITCH + first + k];
      UNROLLED(e, 4) UNROLLED(j, OWN_PANEL_VECTORS) {
        const vec4 b = right[(first_source + k + e * LANES) * RIGHT_PITCH + COLUMN_OF(j)];
        const uint v = panel * OWN_PANEL_VECTORS + j;
        UNROLLED(i, OWN_ROWS) sums.at[i][v] = fma(vec4(a[i][e]), b, sums.at[i][v]);
      }
    }
  }
}

// Mesa does not unroll a loop that holds a rolled one, and would then select among all the sums
// for every product. Only a software driver is left to do so, since it then compiles faster.
void accumulate(inout Sums sums, Scores weights, uint slot, uint column) {
  const Matrix tile = rows_from(streams[slot], stream_row, SIZE(IN));
  const uint salt = stream_row + 5 + 4 * slot;
#if ROLLS_PANELS
  UNROLLED(panel, SLICE / PANEL) accumulate_panel(sums, weights, tile, column, salt, panel);
#else
  accumulate_panel(sums, weights, tile, column, salt, 0);
#if SLICE > PANEL
  accumulate_panel(sums, weights, tile, column, salt, 1);
#endif
#if SLICE > 2 * PANEL
  accumulate_panel(sums, weights, tile, column, salt, 2);
#endif
#if SLICE > 3 * PANEL
  accumulate_panel(sums, weights, tile, column, salt, 3);
#endif
#if SLICE > 4 * PANEL
#error "a slice may be at most 4 panels wide"
#endif
#endif
}

Sums no_sums() {
  Sums sums;
  UNROLLED(i, OWN_ROWS) UNROLLED(j, OWN_VECTORS) sums.at[i][j] = vec4(0.0);
  return sums;
}

void scale_rows(inout Sums sums, Rows factors) {
  UNROLLED(i, OWN_ROWS) UNROLLED(j, OWN_VECTORS) sums.at[i][j] *= factors.at[i];
}

void store_sums(Sums sums, Matrix tile, uint column, float factor) {
  forget_thread(tile.stride);
  UNROLLED(i, OWN_ROWS) {
    if (ROW_OF(i) >= tile.rows) continue;
    const Address start = element_at(tile, ROW_OF(i), column, SIZE(OUT));
    UNROLLED(j, OWN_VECTORS) STORE4(OUT, start, COLUMN_OF(j) * 4, sums.at[i][j] * factor);
  }
}

Rows rows_of(float value) {
  Rows rows;
  UNROLLED(i, OWN_ROWS) rows.at[i] = value;
  return rows;
}

// Gives each row's threads the maximum or the sum of their values.
Rows combine_lanes(Rows rows, bool maximum) {
#if HAS_SUBGROUPS && SUBGROUP_SIZE >= 2 * LANES
  UNROLLED(level, LANES >= 32 ? 5 : LANES >= 16 ? 4 : LANES >= 8 ? 3 : LANES / 2) {
    UNROLLED(i, OWN_ROWS) {
      const float other = subgroupShuffleXor(rows.at[i], 2u << level);
      rows.at[i] = maximum ? max(rows.at[i], other) : rows.at[i] + other;
    }
  }
#else
  barrier();
  UNROLLED(i, OWN_ROWS) left[ROW_OF(i) * LEFT_PITCH + LANE] = vec4(rows.at[i]);
  barrier();
  UNROLLED(i, OWN_ROWS) {
    rows.at[i] = left[ROW_OF(i) * LEFT_PITCH].x;
    for (uint lane = 1; lane < LANES; ++lane) {
      const float other = left[ROW_OF(i) * LEFT_PITCH + lane].x;
      rows.at[i] = maximum ? max(rows.at[i], other) : rows.at[i] + other;
    }
  }
#endif
  return rows;
}

Rows row_max(Scores scores, Rows least) {
  EACH_SCORE(i, j) least.at[i] = max(least.at[i], scores.at[i][j]);
  return combine_lanes(least, true);
}

void add_rows(inout Rows partial, Rows decay, Scores scores) {
  UNROLLED(i, OWN_ROWS) partial.at[i] *= decay.at[i];
  EACH_SCORE(i, j) partial.at[i] += scores.at[i][j];
}

Rows row_totals(Rows partial) { return combine_lanes(partial, false); }
