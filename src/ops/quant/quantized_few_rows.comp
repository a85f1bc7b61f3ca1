// A few contiguous rows times transposed quantized weights, as in decoding. A team of threads takes
// ROWS of them and 4 * QUADS rows of the weights. Each thread takes runs of 16 bytes of codes,
// which have one scale, so it multiplies levels and scales their sum.
#define OUT_WIDE 0
#include "codegen/glsl/workgroup.glsl"
#include "ops/quant/weights.glsl"
#include "ops/tile/output.glsl"

struct Args {
  Output result;
  Weights weights;
  Address a;
#if NESTED
  Address outer_scales;
  Address scale_table;
  Address scale_offset;
#endif
  uint m;
  uint bands;  // of ROWS rows
  uint team;   // a power of two
};
#include "codegen/glsl/arguments.glsl"

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

DEFINE_ROW_REDUCTION(row_sum, vec4, ROW_ADD)

const uint RUN = FORMAT == BYTES ? 16 : 32;

struct Run {
  uvec4 codes;
  uint scale;
  float other;  // the zero, or the scale's own scale
};

Run load_run(uint row, uint k) {
  Run one;
  const Address at = codes_at(args.weights, row, k);
  const uint scale = scale_index(args.weights, row, k);
#if FORMAT == AFFINE
  EACH(i, 4) one.codes[i] = Constant4(at + (4 * i << args.weights.word_shift)).value;
  one.other = LOAD(SCALE, args.weights.scales, scale + 1);
#else
  one.codes = Constant16(at).value;
  one.other = 0.0;
#endif
#if NESTED
  one.scale = load_bits1(args.weights.scales + scale);
  one.other = load_f32(args.outer_scales, scale / 256);
#else
  one.scale = floatBitsToUint(LOAD(SCALE, args.weights.scales, scale));
#endif
  return one;
}

float scale_of(Run one) {
#if NESTED
  return load_f32(args.scale_table, one.scale) * one.other + load_f32(args.scale_offset, 0);
#else
  return uintBitsToFloat(one.scale);
#endif
}

float level_in(Run one, uint i) {
#if FORMAT == AFFINE
  return level_of(one.codes[i % 8 / 2], i / 8, i % 2);
#else
  return level_of(one.codes[i / (RUN / 4)], i);
#endif
}

// Elements that fill 16 bytes.
const uint WIDTH = 16 / SIZE(IN);

float element_of(uvec4 piece, uint i) {
#if SIZE(IN) == 4
  return uintBitsToFloat(piece[i]);
#else
  return PASTE(unpack2_, IN)(piece[i / 2])[i % 2];
#endif
}

uint first_m;
uint first_n;
vec4 sums[ROWS][QUADS];

void load_runs(out Run runs[4 * QUADS], uint k) {
  const uint inside = min(k, args.weights.columns - RUN);
  EACH(j, 4 * QUADS) runs[j] = load_run(min(first_n + j, args.weights.rows - 1), inside);
}

void add_runs(Run runs[4 * QUADS], uint k) {
  vec4 scales[QUADS];
  EACH(q, QUADS) EACH(j, 4) scales[q][j] = scale_of(runs[4 * q + j]);
  vec4 dots[ROWS][QUADS];
  float totals[ROWS];
  EACH(m, ROWS) {
    totals[m] = 0.0;
    EACH(q, QUADS) dots[m][q] = vec4(0);
  }
  EACH(piece, RUN / WIDTH) {
    uvec4 inputs[ROWS];
    EACH(m, ROWS) {
      const uint start = min(first_m + m, args.m - 1) * args.weights.columns + k;
      inputs[m] = Constant16(ADVANCE(IN, args.a, start) + 16 * piece).value;
    }
    EACH(i, WIDTH) {
      EACH(q, QUADS) {
        vec4 quad;
        EACH(j, 4) quad[j] = level_in(runs[4 * q + j], piece * WIDTH + i);
        EACH(m, ROWS) dots[m][q] = fma(vec4(element_of(inputs[m], i)), quad, dots[m][q]);
      }
      if (FORMAT == AFFINE) EACH(m, ROWS) totals[m] += element_of(inputs[m], i);
    }
  }
  EACH(m, ROWS) EACH(q, QUADS) {
    sums[m][q] = fma(dots[m][q], scales[q], sums[m][q]);
    if (FORMAT == AFFINE) {
      EACH(j, 4) sums[m][q][j] = fma(totals[m], runs[4 * q + j].other, sums[m][q][j]);
    }
  }
}

void run(uint group) {
  const uint team_shift = findLSB(args.team);
  const uint member = THREAD & (args.team - 1);
  first_m = group % args.bands * ROWS;
  first_n = (group / args.bands * WORKGROUP_SIZE + THREAD >> team_shift) * 4 * QUADS;
  EACH(m, ROWS) EACH(q, QUADS) sums[m][q] = vec4(0);

  // The first codes are on their way while the levels load.
  Run runs[4 * QUADS];
  load_runs(runs, member * RUN);
  load_levels(args.weights);
  [[dont_unroll]] for (uint k = member * RUN; k < args.weights.columns;) {
    const uint next = k + args.team * RUN;
#if AHEAD
    const Run current[4 * QUADS] = runs;
    if (next < args.weights.columns) load_runs(runs, next);
    add_runs(current, k);
#else
    add_runs(runs, k);
    if (next < args.weights.columns) load_runs(runs, next);
#endif
    k = next;
  }

  vec4 own = vec4(0);
  EACH(m, ROWS) EACH(q, QUADS) {
    const vec4 total = row_sum(sums[m][q], args.team);
    if (member == m * QUADS + q) own = total;
  }
  const uint m = first_m + member / QUADS;
  const uint n = first_n + member % QUADS * 4;
  if (member < ROWS * QUADS && m < args.m && n < args.weights.rows) {
    store_output(args.result, uvec3(0, m, n), args.weights.rows - n, own);
  }
}
