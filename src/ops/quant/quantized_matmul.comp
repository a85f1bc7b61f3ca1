// A contiguous matrix times quantized weights, transposed if B_ALONG_K. Either way a piece lies in
// one row of the weights, and has one scale.

#include "ops/tile/tile.glsl"

// After tile.glsl, which enables extensions.
#include "ops/quant/weights.glsl"
#include "ops/tile/output.glsl"

struct Args {
  Output result;
  Weights weights;
  Address a;
  TileGrid grid;
};
#include "codegen/glsl/arguments.glsl"

#define CursorA uint
uint open_a(uint m, uint k) { return m * args.grid.k + k; }
void advance_a(inout uint at) { at += TILE_K; }
Piece fetch_a(uint at) {
  const Address address = ADVANCE(IN, args.a, at);
  return A_WIDTH == 1 ? load_narrow(address) : load_wide(address);
}

// A scale that is the same all along k waits for the sum, so that the factor is exact.
#define SCALES_SUMS (FORMAT == BYTES && B_ALONG_K)

#if FORMAT == LOOKED_UP
// As if the weights were one row, which saves a register.
uvec2 place_of(uint row, uint column) { return uvec2(0, row * args.weights.columns + column); }
#else
uvec2 place_of(uint row, uint column) { return uvec2(row, column); }
#endif

#define CursorB uvec2
uvec2 open_b(uint n, uint k) { return B_ALONG_K != 0 ? place_of(n, k) : place_of(k, n); }
void advance_b(inout uvec2 at) { at += open_b(0, TILE_K); }

uvec2 fetch_codes(uint row, uint column) {
  const Address at = codes_at(args.weights, row, column);
#if FORMAT == AFFINE
  uint codes = 0;
  [[unroll]] for (uint pair = 0; pair < B_WIDTH / 2; ++pair) {
    const uint word = load_bits4(at + (4 * pair << args.weights.word_shift));
    codes |= (word >> column % 32 / 8 * 4 & 0x000f000fu) << 4 * pair;
  }
  return uvec2(codes, 0);
#elif FORMAT == LOOKED_UP
  if (B_WIDTH == 1) return uvec2(load_bits1(at) << column % 2 * 4, 0);
  return uvec2(B_WIDTH == 4 ? load_bits2(at) : Constant4(at).value, 0);
#else
  if (B_WIDTH == 8) return load_words2(at);
  return uvec2(B_WIDTH == 4 ? load_bits4(at) : load_bits1(at), 0);
#endif
}

// Two words of codes, and the bits of the scale and of the zero.
Piece fetch_b(uvec2 at) {
  Piece piece = Piece(fetch_codes(at.x, at.y), 0, 0);
#if !SCALES_SUMS
  const Address scale = ADVANCE(SCALE, args.weights.scales, scale_index(args.weights, at.x, at.y));
  piece.z = uint(PASTE(Constant, SIZE(SCALE))(scale).value);
  if (FORMAT == AFFINE) piece.w = PASTE(load_bits, SIZE(SCALE))(scale + SIZE(SCALE));
#endif
  return piece;
}

#define DECODES_B
Piece decode_b(Piece fetched) {
  const float scale = PASTE(decode_, SCALE)(fetched.z);
  const float zero = FORMAT == AFFINE ? PASTE(decode_, SCALE)(fetched.w) : 0.0;
  float values[WIDE];
  [[unroll]] for (uint i = 0; i < WIDE; ++i) {
#if FORMAT == AFFINE
    values[i] = fma(level_of(fetched.x, i / 2, i % 2), scale, zero);
#elif SCALES_SUMS
    values[i] = level_of(fetched[i / 4], i);
#else
    values[i] = level_of(fetched[FORMAT == BYTES ? i / 4 : 0], i) * scale;
#endif
    if (i >= B_WIDTH) values[i] = 0.0;
  }
  return piece_of(values, abs(scale) + abs(zero) < INF);
}

void store_result(uint m, uint n, vec4 sums) {
#if SCALES_SUMS
  [[unroll]] for (uint i = 0; i < 4; ++i)
    sums[i] *= LOAD(SCALE, args.weights.scales, min(n + i, args.grid.n - 1));
#endif
  store_output(args.result, uvec3(tile.split, m, n), args.grid.n - n, sums);
}

#include "ops/tile/product.glsl"

void run(uint group) {
  load_levels(args.weights);
  multiply_tile(args.grid, group);
}
