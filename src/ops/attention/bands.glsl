// The operations of scores.glsl on cooperative matrices, with only loads, stores and products.
//
// Each subgroup has a band of FRAGMENT_M rows, and its sums stay in registers. Every factor comes
// from shared memory. Scores pass through the band's own strip there, to a team of lanes for each
// row, so whatever belongs to a row takes one register.

#include "ops/attention/chunks.glsl"

#define BAND_ROWS FRAGMENT_M
#define ACROSS (COLUMNS / FRAGMENT_N)
#define DEEP (HEAD / FRAGMENT_K)
#define WIDE (SLICE / FRAGMENT_N)
#define TEAM (SUBGROUP_SIZE / FRAGMENT_M)
#define OWN_SCORES (COLUMNS / TEAM)  // a multiple of 4
#define LANE_ROW (FRESH_THREAD % SUBGROUP_SIZE / TEAM)
#define MEMBER (FRESH_THREAD % TEAM)

// No matrix stands in a struct, which crashes Intel's driver.
#define Held uint
#define Scores float[OWN_SCORES]
#define Rows float
#define Sums FragmentC[WIDE]

// A streamed tile lies straight for correlate(), and turned for accumulate(), so that both read
// along k. The twin of this layout is in plan.cpp.
#define HELD_TILES (FORWARD != 0 ? 1 : 2)
#define IS_STRAIGHT(slot) ((slot) < HELD_TILES)
#define IS_TURNED(slot) (BY_KEY != 0 || (slot) == FORWARD)
#define TURNED_PITCH (COLUMNS / 8 + 1)
#define STRIP_PITCH (COLUMNS / 8 + (COLUMNS > 32 ? COLUMNS / 8 : 4) + 1)
#define STRAIGHT(slot) ((HELD_TILES * ROWS + (slot) * COLUMNS) * PITCH)
#define TURNED(slot) (STRAIGHT(HELD_TILES) + BY_KEY * (slot) * SLICE * TURNED_PITCH)
#define STRIPS (TURNED(1) + SLICE * TURNED_PITCH)
shared uvec4 tiles[STRIPS + ROWS * STRIP_PITCH];
#if EMULATES_SUBGROUPS
#include "ops/tile/emulated_fragments.glsl"
#endif

uint held_so_far = 0;
uint stream_row;

uint band_start() { return gl_SubgroupID * BAND_ROWS; }
uint band_strip() { return STRIPS + band_start() * STRIP_PITCH; }
uint row_strip() { return band_strip() + LANE_ROW * STRIP_PITCH; }

#define OWN_ROW (band_start() + LANE_ROW)
#define EACH_SCORE UNROLLED(e, OWN_SCORES)
#define EACH(s, f) EACH_SCORE s[e] = f(OWN_ROW, MEMBER * OWN_SCORES + e, s[e])
#define EACH_WITH(s, f, other) EACH_SCORE s[e] = f(OWN_ROW, MEMBER * OWN_SCORES + e, s[e], other[e])
#define EACH_BY_ROW(s, f, rows) EACH_SCORE s[e] = f(OWN_ROW, MEMBER * OWN_SCORES + e, s[e], rows)
#define EACH_ROW(rows, f, other) rows = f(OWN_ROW, MEMBER, rows, other)

// The barriers of step_to() publish it.
Held hold(Matrix tile) {
  const uint band = (held_so_far++ * ROWS + band_start()) * PITCH;
  for (uint chunk = MEMBER; chunk < ROW_CHUNKS; chunk += TEAM) {
    tiles[band + LANE_ROW * PITCH + chunk] = fetch(tile, OWN_ROW, chunk);
  }
  return band;
}

// The row, and the chunk in it, that this thread moves.
uvec2 place_of(uint pass) { return place_to_turn(TILE_CHUNK, ROW_CHUNKS).yx; }

uvec4 fetch_chunk(uint slot, uint first, uint pass) {
  return fetch(rows_from(streams[slot], first, 2), place_of(pass).x, place_of(pass).y);
}

void stash(uint slot, uint pass, uvec4 chunk) {
  const uvec2 at = place_of(pass);
  const bool owned = TILE_CHUNKS % WORKGROUP_SIZE == 0 || TILE_CHUNK < TILE_CHUNKS;
  if (IS_STRAIGHT(slot) && owned) tiles[STRAIGHT(slot) + at.x * PITCH + at.y] = chunk;
  if (IS_TURNED(slot)) {
    const uvec4 words = turn_halves(chunk, at.x);
    const uint line = at.y * 8 + at.x % 2 * 4 - slice_start;
    if (owned && (SLICE == HEAD || line < SLICE)) {
      const uint first = TURNED(slot) + line * TURNED_PITCH + at.x / 8;
      UNROLLED(i, 4) tiles[first + i * TURNED_PITCH][at.x % 8 / 2] = words[i];
    }
  }
}

void fetch_tiles(uint first) {
  UNROLLED(slot, 2) UNROLLED(pass, PASSES) fetched[slot][pass] = fetch_chunk(slot, first, pass);
}

void open_streams(Matrix a, Matrix b, uint first) {
  streams = Matrix[2](a, b);
  if (PREFETCH != 0) fetch_tiles(min(first, a.rows - 1));
}

void step_to(uint first, bool more) {
  stream_row = first;
  forget_thread(first + 1);
  barrier();
#if PREFETCH
  UNROLLED(slot, 2) UNROLLED(pass, PASSES) stash(slot, pass, fetched[slot][pass]);
  barrier();
  fetch_tiles(more ? AFTER(first) : first);
#else
  [[dont_unroll]] for (uint pass = 0; pass < PASSES; ++pass) {
    const uvec4 chunks[2] = {fetch_chunk(0, first, pass), fetch_chunk(1, first, pass)};
    UNROLLED(slot, 2) stash(slot, pass, chunks[slot]);
  }
  barrier();
#endif
}

Scores correlate(Held held, uint slot) {
  FragmentC products[ACROSS];
  UNROLLED(j, ACROSS) products[j] = FragmentC(0.0);
  [[dont_unroll]] for (uint first = 0; first < DEEP; first += UNROLL) {
    UNROLLED(k, UNROLL) {
      const uint chunk = (first + k) * (FRAGMENT_K / 8);
      FragmentA own;
      coopMatLoad(own, tiles, held + chunk, PITCH, ROW_MAJOR);
      UNROLLED(j, ACROSS) {
        FragmentB other;
        coopMatLoad(other, tiles, STRAIGHT(slot) + j * FRAGMENT_N * PITCH + chunk, PITCH,
                    COLUMN_MAJOR);
        MULTIPLY_INTO(products[j], own, other);
      }
    }
  }
  share_in_subgroup();
  UNROLLED(j, ACROSS) {
    coopMatStore(products[j], tiles, band_strip() + j * FRAGMENT_N / 4, STRIP_PITCH, ROW_MAJOR);
  }
  share_in_subgroup();
  forget_thread(stream_row + slot + 2);
  Scores scores;
  UNROLLED(quad, OWN_SCORES / 4) {
    const vec4 values = uintBitsToFloat(tiles[row_strip() + MEMBER * (OWN_SCORES / 4) + quad]);
    UNROLLED(e, 4) scores[quad * 4 + e] = values[e];
  }
  return scores;
}

// A lane's part of one fragment in the strip.
#define EACH_OWN_QUAD UNROLLED(i, FRAGMENT_N / 4 / TEAM)
#define OWN_QUAD (MEMBER + i * TEAM)

// The sums are scaled when they are next added to, or stored.
float row_factor = 1.0;
void scale_rows(inout Sums sums, Rows factors) { row_factor = factors; }

// A step's product starts from zero and is then added, for the reason given at MULTIPLY_INTO.
void accumulate(inout Sums sums, Scores weights, uint slot, uint column) {
  share_in_subgroup();
  UNROLLED(pair, OWN_SCORES / 2) {
    const uint word = OWN_SCORES % 8 == 0 ? pair % 4 : (MEMBER * (OWN_SCORES / 2) + pair) % 4;
    tiles[row_strip() + MEMBER * OWN_SCORES / 8 + pair / 4][word] =
        PASTE(pack2_, IN)(vec2(weights[2 * pair], weights[2 * pair + 1]));
  }
  if (FORWARD != 0) {
    EACH_OWN_QUAD tiles[row_strip() + COLUMNS / 8 + OWN_QUAD] = uvec4(floatBitsToUint(row_factor));
  }
  share_in_subgroup();
  FragmentC factors;
  if (FORWARD != 0) coopMatLoad(factors, tiles, band_strip() + COLUMNS / 8, STRIP_PITCH, ROW_MAJOR);
  FragmentA rounded[ACROSS];
  UNROLLED(k, ACROSS) {
    coopMatLoad(rounded[k], tiles, band_strip() + k * FRAGMENT_K / 8, STRIP_PITCH, ROW_MAJOR);
  }
  UNROLLED(j, WIDE) {
    FragmentC product = FragmentC(0.0);
    UNROLLED(k, ACROSS) {
      FragmentB other;
      coopMatLoad(other, tiles, TURNED(slot) + j * FRAGMENT_N * TURNED_PITCH + k * FRAGMENT_K / 8,
                  TURNED_PITCH, COLUMN_MAJOR);
      product = coopMatMulAdd(rounded[k], other, product);
    }
    if (FORWARD != 0) sums[j] = TIMES(sums[j], factors);
    sums[j] += product;
  }
}

Sums no_sums() {
  Sums sums;
  UNROLLED(j, WIDE) sums[j] = FragmentC(0.0);
  return sums;
}

void store_sums(Sums sums, Matrix tile, uint column, float factor) {
  forget_thread(tile.stride);
  const Address start = element_at(tile, OWN_ROW, column, SIZE(OUT));
  UNROLLED(j, WIDE) {
    share_in_subgroup();
    coopMatStore(sums[j], tiles, band_strip(), STRIP_PITCH, ROW_MAJOR);
    share_in_subgroup();
    EACH_OWN_QUAD {
      const vec4 values = uintBitsToFloat(tiles[row_strip() + OWN_QUAD]) * (row_factor * factor);
      if (OWN_ROW < tile.rows) STORE4(OUT, start, j * FRAGMENT_N + OWN_QUAD * 4, values);
    }
  }
}

Rows rows_of(float value) { return value; }

Rows combine_team(Rows own, bool maximum) {
  [[unroll]] for (uint distance = 1; distance < TEAM; distance *= 2) {
    const float other = subgroupShuffleXor(own, distance);
    own = maximum ? max(own, other) : own + other;
  }
  return own;
}

Rows row_max(Scores scores, Rows least) {
  EACH_SCORE least = max(least, scores[e]);
  return combine_team(least, true);
}

void add_rows(inout Rows partial, Rows decay, Scores scores) {
  partial *= decay;
  EACH_SCORE partial += scores[e];
}

Rows row_totals(Rows partial) { return combine_team(partial, false); }
