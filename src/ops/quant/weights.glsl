// A quantized matrix in one of the formats of weights.h, with scales of type SCALE. An element is
// its code's level times a scale, plus a zero.

#include "ops/tile/codes.glsl"

#define LOOKED_UP 0
#define AFFINE 1
#define BYTES 2

struct Weights {
  Address codes;
  Address scales;
  Address table;
  uint rows;
  uint columns;
  uint block_shift;
  uint word_shift;
};

#if FORMAT == LOOKED_UP
// Each value has a bank of its own, so any codes can be looked up together.
shared float levels[16];

// All threads call this first.
void load_levels(Weights w) {
  for (uint code = THREAD; code < 16; code += WORKGROUP_SIZE)
    levels[code] = load_f32(w.table, code);
  barrier();
}

// Of element i, where `codes` is the word that holds it. One mask serves four codes.
float level_of(uint codes, uint i) {
  const uint four = (i % 2 == 0 ? codes >> 4 : codes) & 0x0f0f0f0fu;
  return levels[bitfieldExtract(four, int(i % 8 / 2 * 8), 8)];
}

uint scale_index(Weights w, uint row, uint column) {
  return (row * w.columns + column) >> w.block_shift;
}
Address codes_at(Weights w, uint row, uint column) {
  return w.codes + (row * w.columns + column) / 2;
}

#elif FORMAT == AFFINE
void load_levels(Weights w) {}

// A word has two neighbours from each of four groups of 8 columns, 16 bits apart.
float level_of(uint codes, uint group, uint second) {
  return centred(codes >> (group * 4 + second * 16) & 15u, 8.0);
}

uint scale_index(Weights w, uint row, uint column) {
  return 2 * ((column >> w.block_shift) * w.rows + row);
}
Address codes_at(Weights w, uint row, uint column) {
  const uint run = column / 32;
  const uint slab = (row / 8 * (w.columns / 32) + run) >> w.word_shift;
  const uint lane = row % 8 * 4 + column % 8 / 2;
  return ADVANCE(u32, w.codes,
                 (slab * 32 + lane << w.word_shift) + (run & (1 << w.word_shift) - 1));
}

#else
void load_levels(Weights w) {}

float level_of(uint codes, uint i) { return signed_byte(codes, i % 4); }

uint scale_index(Weights w, uint row, uint column) { return row; }
Address codes_at(Weights w, uint row, uint column) { return w.codes + (row * w.columns + column); }
#endif
