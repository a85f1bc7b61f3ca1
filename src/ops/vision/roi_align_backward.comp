// Each thread owns four channels of a 4x4 tile, and adds up the regions that reach it, in order.
// Neighbouring threads share the tile, so they take the same branches. See roi_strips.comp.
#include "ops/resample/planes.glsl"

struct Args {
  Address gradient;
  Address weights;
  Address ranges;
  Address members;
  Address result;
  Steps gradient_steps;
  Steps result_steps;
  PlaneWalk walk;
  ivec2 size;
  uint most_bins;
  uint set_words;
  uint vector_rows;
};
#include "codegen/glsl/arguments.glsl"

// For each row, a column of the matrix for each column of the tile, with the channels down it.
// Where registers are few, the tile is taken ROWS rows at a time.
mat4 tile[ROWS];
uint first_row;
#define BINS (ROWS == 4 ? 4 : 1)

uint strip_count() { return args.walk.columns.value + args.walk.rows.value; }

vec4 weights_of(uint pair, uint bin) {
  return LOAD4(f32, args.weights, 4 * (pair * args.most_bins + bin));
}

// Skipping zero weights keeps a NaN gradient from spreading over the tile.
vec4 add_weighted(vec4 sum, vec4 values, float weight) {
  return weight != 0.0 ? fma(values, vec4(weight), sum) : sum;
}

void add_region(Site site, uvec2 strips) {
  const uvec2 pairs = site.batch * strip_count() + strips;
  const uvec2 columns = load_words2(ADVANCE(i64, args.ranges, pairs.x));
  const uvec2 rows = load_words2(ADVANCE(i64, args.ranges, pairs.y));
  const uvec4 planes = four_planes(args.gradient_steps, args.walk, site);
  for (uint y = rows.x; y < rows.y; ++y) {
    const vec4 down = weights_of(pairs.y, y);
    mat4 row = mat4(0.0);
    // Several bins at a time, so that their loads overlap.
    for (uint first = columns.x; first < columns.y; first += BINS) {
      [[unroll]] for (uint k = 0; k < BINS; ++k) {
        const uint x = min(first + k, columns.y - 1);
        const vec4 across = weights_of(pairs.x, x) * float(first + k < columns.y);
        const uvec4 i = planes + offset_of(args.gradient_steps, ivec3(x, y, 0));
        const vec4 values = GATHER4(X, args.gradient, i);
        [[unroll]] for (uint c = 0; c < 4; ++c)
          row[c] = add_weighted(row[c], values, across[c]);
      }
    }
    [[unroll]] for (uint r = 0; r < ROWS; ++r) {
      const float weight = first_row == 0 ? down[r] : down[4 - ROWS + r];
      [[unroll]] for (uint c = 0; c < 4; ++c)
        tile[r][c] = add_weighted(tile[r][c], row[c], weight);
    }
  }
}

uvec4 members_of(uint set, uint word) {
  return load_words4(ADVANCE(i32, args.members, set * args.set_words + word));
}

void add_up_rows(Site site) {
  const uvec2 strips = uvec2(site.at.x, args.walk.columns.value + site.at.y);
  [[unroll]] for (uint r = 0; r < ROWS; ++r)
    tile[r] = mat4(0.0);
  for (uint word = 0; word < args.set_words; word += 4) {
    uvec4 sets = members_of(strips.x, word) & members_of(strips.y, word) &
                 members_of(strip_count() + site.batch, word);
    for (uint first = 32 * word; sets != uvec4(0); first += 32, sets = uvec4(sets.yzw, 0)) {
      for (uint bits = sets.x; bits != 0; bits &= bits - 1) {
        add_region(Site(first + findLSB(bits), site.channel, site.at), strips);
      }
    }
  }

  const uvec4 planes = four_planes(args.result_steps, args.walk, site);
  [[unroll]] for (int r = 0; r < ROWS; ++r) {
    const ivec3 at = 4 * site.at + ivec3(0, first_row + r, 0);
    if (at.y >= args.size.y) return;
    const mat4 by_channel = transpose(tile[r]);
    [[unroll]] for (uint c = 0; c < 4; ++c) {
      const uint i = planes[c] + offset_of(args.result_steps, at);
      STORE_COLUMNS(X, args.result, i, args.result_steps.space.x, at.x, args.size.x,
                    args.vector_rows != 0, by_channel[c])
    }
  }
}

void run(uint group) {
  Site site;
  if (!locate(group, args.walk, site)) return;
  for (first_row = 0; first_row < 4; first_row += ROWS) add_up_rows(site);
}
