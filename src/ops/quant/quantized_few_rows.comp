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

// Each thread's sums, for each row and quad.
const uint SLOTS = ROWS * QUADS;
shared vec4 shares[SLOTS][WORKGROUP_SIZE];

Run runs[4];

void fetch_runs(uint quad, uint k) {
  const uint inside = min(k, args.weights.columns - RUN);
  EACH(j, 4) runs[j] = load_run(min(first_n + 4 * quad + j, args.weights.rows - 1), inside);
}

uvec4 load_input(uint m, uint k, uint piece) {
  const uint start = min(first_m + m, args.m - 1) * args.weights.columns + k;
  return Constant16(ADVANCE(IN, args.a, start) + 16 * piece).value;
}

// One row's run stays in registers for all the quads.
float held[RUN];

void hold_input(uint k) {
  EACH(piece, RUN / WIDTH) {
    const uvec4 words = load_input(0, k, piece);
    EACH(i, WIDTH) held[piece * WIDTH + i] = element_of(words, i);
  }
}

void add_runs(uint quad, uint k) {
  vec4 scales;
  vec4 zeros;
  EACH(j, 4) {
    scales[j] = scale_of(runs[j]);
    zeros[j] = runs[j].other;
  }
  vec4 dots[ROWS];
  float totals[ROWS];
  EACH(m, ROWS) {
    totals[m] = 0.0;
    dots[m] = vec4(0);
  }
  uvec4 inputs[ROWS];
  EACH(i, RUN) {
    vec4 four;
    EACH(j, 4) four[j] = level_in(runs[j], i);
    EACH(m, ROWS) {
      if (ROWS > 1 && i % WIDTH == 0) inputs[m] = load_input(m, k, i / WIDTH);
      const float value = ROWS > 1 ? element_of(inputs[m], i % WIDTH) : held[i];
      dots[m] = fma(vec4(value), four, dots[m]);
      totals[m] += value;
    }
  }
  EACH(m, ROWS) {
    vec4 sums = fma(dots[m], scales, shares[m * QUADS + quad][THREAD]);
    if (FORMAT == AFFINE) sums = fma(vec4(totals[m]), zeros, sums);
    shares[m * QUADS + quad][THREAD] = sums;
  }
}

// A part of the team adds up each slot.
void store_sums(uint member) {
  barrier();
  const uint width = args.team / SLOTS;
  const uint slot = member >> findLSB(width);
  const uint place = member & width - 1;
  vec4 total = vec4(0);
  EACH(i, SLOTS) total += shares[slot][THREAD - member + i * width + place];
  total = row_sum(total, width);
  const uint m = first_m + slot / QUADS;
  const uint n = first_n + slot % QUADS * 4;
  if (place == 0 && m < args.m && n < args.weights.rows) {
    store_output(args.result, uvec3(0, m, n), args.weights.rows - n, total);
  }
}

void run(uint group) {
  const uint member = THREAD & (args.team - 1);
  const uint stride = args.team * RUN;
  first_m = group % args.bands * ROWS;
  first_n = (group / args.bands * WORKGROUP_SIZE + THREAD >> findLSB(args.team)) * 4 * QUADS;

  // The first codes are on their way while the levels load.
  fetch_runs(0, member * RUN);
  EACH(slot, SLOTS) shares[slot][THREAD] = vec4(0);
  load_levels(args.weights);
  [[dont_unroll]] for (uint k = member * RUN; k < args.weights.columns; k += stride) {
    if (ROWS == 1) hold_input(k);
    [[dont_unroll]] for (uint quad = 0; quad < QUADS; ++quad) {
      add_runs(quad, k);
      const uint next = quad + 1 < QUADS ? k : k + stride;
      if (next < args.weights.columns) fetch_runs((quad + 1) % QUADS, next);
    }
  }
  store_sums(member);
}
