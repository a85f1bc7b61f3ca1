// A batch of products of strided int8 matrices, which are multiplied as fp16. The sums are whole
// numbers that fp32 holds, and are added to the addend as integers.

#include "ops/tile/tile.glsl"

// After tile.glsl, which enables extensions.
#include "ops/matmul/arguments.glsl"
#include "ops/tile/codes.glsl"

#define CursorA uint
#define CursorB uint
uint open_a(uint m, uint k) { return offset_in(args.a_strides, uvec3(tile.batch, m, k)); }
uint open_b(uint n, uint k) { return offset_in(args.b_strides, uvec3(tile.batch, n, k)); }
void advance_a(inout uint at) { at += TILE_K * args.a_strides.z; }
void advance_b(inout uint at) { at += TILE_K * args.b_strides.z; }

Piece fetch(Address at, uint width) {
  if (width == 8) return Piece(load_words2(at), 0, 0);
  return Piece(width == 4 ? load_bits4(at) : load_bits1(at), 0, 0, 0);
}
Piece fetch_a(uint at) { return fetch(args.a + at, A_WIDTH); }
Piece fetch_b(uint at) { return fetch(args.b + at, B_WIDTH); }

Piece decode(Piece fetched) {
  float values[WIDE];
  [[unroll]] for (uint i = 0; i < WIDE; ++i)
    values[i] = signed_byte(fetched[i / 4], i % 4);
  return piece_of(values, true);
}
#define DECODES_A
#define DECODES_B
#define decode_a decode
#define decode_b decode

void store_result(uint m, uint n, vec4 sums) {
  const Output o = args.result;
  const uint first = offset_in(o.target_strides, uvec3(tile.batch, m, n));
  // Some matrix cores miss a whole number by a last bit.
  ivec4 values = ivec4(roundEven(sums));
#if OUT_WIDE
  if (HAS_ADDEND != 0) values += LOAD4(OUT, o.addend, first);
  OUTPUT4(OUT, o.target, first, values);
#else
  [[unroll]] for (uint i = 0; i < (CORE == CORE_MATRIX ? 1 : 4); ++i) {
    if (n + i >= args.grid.n) continue;
    const uint at = first + i * o.target_strides.z;
    if (HAS_ADDEND != 0) values[i] += LOAD(OUT, o.addend, at);
    OUTPUT(OUT, o.target, at, values[i]);
  }
#endif
}

#include "ops/tile/product.glsl"

void run(uint group) { multiply_tile(args.grid, group); }
