// The operations of scores.glsl on subgroup-wide cooperative matrices of FRAGMENT_M x FRAGMENT_N,
// with the reductions and conversions of VK_NV_cooperative_matrix2.
//
// Each subgroup keeps a band of rows in registers from start to end. Only the streamed tiles are
// shared, and the next ones are fetched while the current ones are multiplied.

#include "ops/attention/chunks.glsl"

#define BANDS (WORKGROUP_SIZE / SUBGROUP_SIZE)
#define BAND_ROWS (ROWS / BANDS)
#define DOWN (BAND_ROWS / FRAGMENT_M)
#define ACROSS (COLUMNS / FRAGMENT_N)
#define DEEP (HEAD / FRAGMENT_N)
#define WIDE (SLICE / FRAGMENT_N)

struct Held {
  FragmentA at[DOWN][DEEP];
};
struct Scores {
  FragmentC at[DOWN][ACROSS];
};
struct Rows {
  FragmentC at[DOWN];
};
struct Sums {
  FragmentC at[DOWN][WIDE];
};

#define FRAGMENT_ROW_CHUNKS (FRAGMENT_N / 8)
#define FRAGMENT_CHUNKS (FRAGMENT_M * FRAGMENT_ROW_CHUNKS)
#define FRAGMENT_PASSES ((FRAGMENT_CHUNKS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE)

// A subgroup's corner holds one fragment in fp32 and one in halves. Corners are used only before
// and after the walk, and so overlay the tiles.
#define CORNER_CHUNKS (FRAGMENT_CHUNKS * 3)
#define WIDE_CORNER (gl_SubgroupID * CORNER_CHUNKS)
#define HALF_CORNER (WIDE_CORNER + FRAGMENT_CHUNKS * 2)
shared uvec4 staging[max(2 * COLUMNS * PITCH, BANDS* CORNER_CHUNKS)];

vec4 wide_at(uint vector) { return uintBitsToFloat(staging[WIDE_CORNER + vector]); }

// The chunks of one fragment that fall to this lane.
#define LANE_CHUNK (gl_SubgroupInvocationID + pass * SUBGROUP_SIZE)
#define EACH_LANE_CHUNK           \
  UNROLLED(pass, FRAGMENT_PASSES) \
  if (FRAGMENT_CHUNKS % SUBGROUP_SIZE == 0 || LANE_CHUNK < FRAGMENT_CHUNKS)

// Vulkan leaves open which elements a lane holds, so these hold each element's own coordinates.
FragmentC element_rows;
FragmentC element_columns;

uint band_start() { return gl_SubgroupID * BAND_ROWS; }

#define EACH_ELEMENT(e) [[unroll]] for (int e = 0; e < element_rows.length(); ++e)
#define EACH_SCORE UNROLLED(i, DOWN) UNROLLED(j, ACROSS) EACH_ELEMENT(e)
#define ROW_OF(i, e) (band_start() + (i) * FRAGMENT_M + floatBitsToUint(element_rows[e]))
#define COLUMN_OF(j, e) ((j) * FRAGMENT_N + floatBitsToUint(element_columns[e]))
#define EACH(s, f) EACH_SCORE s.at[i][j][e] = f(ROW_OF(i, e), COLUMN_OF(j, e), s.at[i][j][e])
#define EACH_WITH(s, f, other) \
  EACH_SCORE s.at[i][j][e] = f(ROW_OF(i, e), COLUMN_OF(j, e), s.at[i][j][e], other.at[i][j][e])
#define EACH_BY_ROW(s, f, rows) \
  EACH_SCORE s.at[i][j][e] = f(ROW_OF(i, e), COLUMN_OF(j, e), s.at[i][j][e], rows.at[i][e])
#define EACH_ROW(rows, f, other) \
  UNROLLED(i, DOWN)              \
  EACH_ELEMENT(e) rows.at[i][e] = f(ROW_OF(i, e), COLUMN_OF(0, e), rows.at[i][e], other.at[i][e])

void spill(FragmentC fragment) {
  subgroupBarrier();
  coopMatStore(fragment, staging, WIDE_CORNER, FRAGMENT_N / 4, ROW_MAJOR);
  subgroupBarrier();
}

FragmentA load_half_corner() {
  FragmentA fragment;
  subgroupBarrier();
  coopMatLoad(fragment, staging, HALF_CORNER, FRAGMENT_ROW_CHUNKS, ROW_MAJOR);
  subgroupBarrier();
  return fragment;
}

uvec4 pack_chunk(vec4 low, vec4 high) {
  return uvec4(PASTE(pack2_, IN)(low.xy), PASTE(pack2_, IN)(low.zw), PASTE(pack2_, IN)(high.xy),
               PASTE(pack2_, IN)(high.zw));
}

float larger(const float a, const float b) { return max(a, b); }
float added(const float a, const float b) { return a + b; }

float row_bits(const uint row, const uint column, const float x) { return uintBitsToFloat(row); }
float column_bits(const uint row, const uint column, const float x) {
  return uintBitsToFloat(column);
}

void find_coordinates() {
  coopMatPerElementNV(element_rows, FragmentC(0.0), row_bits);
  coopMatPerElementNV(element_columns, FragmentC(0.0), column_bits);
}

// A driver may convert to bf16 by truncating, which would shrink every result. Adding half a unit
// in the last place as a float rounds instead, and keeps NaN and infinity.
float nearest_bf16(float x) {
  const float power_of_two = uintBitsToFloat(floatBitsToUint(x) & 0xff800000u);
  return uintBitsToFloat(floatBitsToUint(fma(power_of_two, 1.0 / 256, x)) & 0xffff0000u);
}

FragmentA to_left(FragmentC fragment) {
#if IS_BFLOAT(IN)
  EACH_ELEMENT(e) fragment[e] = nearest_bf16(fragment[e]);
#endif
  return FragmentA(fragment);
}

FragmentC combine_columns(FragmentC fragment, bool maximum) {
  FragmentC result;
  if (maximum) {
    coopMatReduceNV(result, fragment, gl_CooperativeMatrixReduceRowNV, larger);
  } else {
    coopMatReduceNV(result, fragment, gl_CooperativeMatrixReduceRowNV, added);
  }
  return result;
}

Held hold(Matrix tile) {
  uvec4 chunks[DOWN][DEEP][FRAGMENT_PASSES];
  UNROLLED(i, DOWN) UNROLLED(k, DEEP) EACH_LANE_CHUNK {
    chunks[i][k][pass] =
        fetch(tile, band_start() + i * FRAGMENT_M + LANE_CHUNK / FRAGMENT_ROW_CHUNKS,
              k * FRAGMENT_ROW_CHUNKS + LANE_CHUNK % FRAGMENT_ROW_CHUNKS);
  }
  Held held;
  UNROLLED(i, DOWN) UNROLLED(k, DEEP) {
    EACH_LANE_CHUNK staging[HALF_CORNER + LANE_CHUNK] = chunks[i][k][pass];
    held.at[i][k] = load_half_corner();
  }
  return held;
}

#define EACH_TILE_CHUNK \
  UNROLLED(pass, PASSES) if (TILE_CHUNKS % WORKGROUP_SIZE == 0 || TILE_CHUNK < TILE_CHUNKS)

void fetch_tiles(uint first) {
  UNROLLED(slot, 2) {
    const Matrix tile = rows_from(streams[slot], first, 2);
    EACH_TILE_CHUNK {
      fetched[slot][pass] = fetch(tile, TILE_CHUNK / ROW_CHUNKS, TILE_CHUNK % ROW_CHUNKS);
    }
  }
}

uint tile_at(uint slot, uint row, uint chunk) { return (slot * COLUMNS + row) * PITCH + chunk; }

void open_streams(Matrix a, Matrix b, uint first) {
  streams = Matrix[2](a, b);
  if (PREFETCH != 0) fetch_tiles(min(first, a.rows - 1));
  find_coordinates();
}

void step_to(uint first, bool more) {
  if (PREFETCH == 0) fetch_tiles(first);
  barrier();
  UNROLLED(slot, 2) EACH_TILE_CHUNK {
    staging[tile_at(slot, TILE_CHUNK / ROW_CHUNKS, TILE_CHUNK % ROW_CHUNKS)] = fetched[slot][pass];
  }
  barrier();
  if (PREFETCH != 0 && more) fetch_tiles(AFTER(first));
}

Scores correlate(Held held, uint slot) {
  Scores scores;
  UNROLLED(i, DOWN) UNROLLED(j, ACROSS) scores.at[i][j] = FragmentC(0.0);
  UNROLLED(k, DEEP) UNROLLED(j, ACROSS) {
    FragmentB other;
    coopMatLoad(other, staging, tile_at(slot, j * FRAGMENT_N, k * FRAGMENT_ROW_CHUNKS), PITCH,
                COLUMN_MAJOR);
    UNROLLED(i, DOWN) scores.at[i][j] = coopMatMulAdd(held.at[i][k], other, scores.at[i][j]);
  }
  return scores;
}

void accumulate(inout Sums sums, Scores weights, uint slot, uint column) {
  UNROLLED(k, ACROSS) {
    FragmentA rounded[DOWN];
    UNROLLED(i, DOWN) rounded[i] = to_left(weights.at[i][k]);
    UNROLLED(j, WIDE) {
      FragmentB other;
      coopMatLoad(other, staging,
                  tile_at(slot, k * FRAGMENT_N, column / 8 + j * FRAGMENT_ROW_CHUNKS), PITCH,
                  ROW_MAJOR);
      UNROLLED(i, DOWN) sums.at[i][j] = coopMatMulAdd(rounded[i], other, sums.at[i][j]);
    }
  }
}

Sums no_sums() {
  Sums sums;
  UNROLLED(i, DOWN) UNROLLED(j, WIDE) sums.at[i][j] = FragmentC(0.0);
  return sums;
}

void scale_rows(inout Sums sums, Rows factors) {
  UNROLLED(i, DOWN) UNROLLED(j, WIDE) EACH_ELEMENT(e) sums.at[i][j][e] *= factors.at[i][e];
}

void store_sums(Sums sums, Matrix tile, uint column, float factor) {
  barrier();
  UNROLLED(i, DOWN) UNROLLED(j, WIDE) {
    spill(sums.at[i][j]);
    EACH_LANE_CHUNK {
      const uint row = band_start() + i * FRAGMENT_M + LANE_CHUNK / FRAGMENT_ROW_CHUNKS;
      const uint within = j * FRAGMENT_N + LANE_CHUNK % FRAGMENT_ROW_CHUNKS * 8;
      const Address target = element_at(tile, row, column + within, SIZE(OUT));
      const vec4 low = wide_at(LANE_CHUNK * 2) * factor;
      const vec4 high = wide_at(LANE_CHUNK * 2 + 1) * factor;
      if (row < tile.rows) {
#if SIZE(OUT) == 2
        store_words4(target, pack_chunk(low, high));
#else
        store4_f32(target, 0, low);
        store4_f32(target, 4, high);
#endif
      }
    }
  }
}

Rows rows_of(float value) {
  Rows rows;
  UNROLLED(i, DOWN) rows.at[i] = FragmentC(value);
  return rows;
}

Rows row_max(Scores scores, Rows least) {
  EACH_SCORE least.at[i][e] = max(least.at[i][e], scores.at[i][j][e]);
  UNROLLED(i, DOWN) least.at[i] = combine_columns(least.at[i], true);
  return least;
}

void add_rows(inout Rows partial, Rows decay, Scores scores) {
  EACH_SCORE {
    partial.at[i][e] = j == 0 ? fma(partial.at[i][e], decay.at[i][e], scores.at[i][j][e])
                              : partial.at[i][e] + scores.at[i][j][e];
  }
}

Rows row_totals(Rows partial) {
  UNROLLED(i, DOWN) partial.at[i] = combine_columns(partial.at[i], false);
  return partial;
}
