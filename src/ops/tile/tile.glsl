// The tile library: C[m, n] = sum over k of A[m, k] * B[k, n], accumulated in fp32.
//
// A shader made by TilePlan::variant() includes this file, declares its Args (with a TileGrid),
// defines what follows, includes "ops/tile/product.glsl", and calls multiply_tile(grid, group).
// ops/matmul/matmul.comp is an example.
//
//   struct CursorA                     a thread's place in A
//   CursorA open_a(uint m, uint k)     at the piece that starts with A[m, k]
//   Piece fetch_a(CursorA cursor)      its A_WIDTH elements, along k if A_ALONG_K, else along m
//   void advance_a(inout CursorA c)    TILE_K further along k
//   the same for B, with open_b(uint n, uint k)
//   void store_result(uint m, uint n, vec4 sums)     C[m, n] to C[m, n + 3]
//
// Only pieces that start inside the operand are fetched, at multiples of their width. If the width
// does not divide the extent, the loader must give zeros past the last k, and may give anything
// past the last m or n. A cursor may be opened or advanced beyond the last k, but is not fetched.
// store_result gets m and n in range and n a multiple of 4, but n + 1 to n + 3 may be out of range.
// It is inlined up to 32 times, so keep it short. All may read `tile` (see grid.glsl). The last
// step may be fetched twice.
//
// An operand that is not of type IN in memory defines DECODES_A or DECODES_B. Its fetch may then
// give any four words, which `Piece decode_a(Piece fetched)` turns into elements once they have
// arrived. Four zeros must decode to zeros.
//
// The variant defines IN (the operands' type), TILE_M, TILE_N, TILE_K, A_ALONG_K, B_ALONG_K, and
// A_WIDTH and B_WIDTH, which are 1 or WIDE. With a width of 1, neighbouring threads take
// neighbouring elements, which suits gathers.
#ifndef KEEL_TILE_GLSL
#define KEEL_TILE_GLSL

#define CORE_DIRECT 0
#define CORE_FMA 1
#define CORE_MATRIX 2

#if CORE == CORE_MATRIX
#include "ops/tile/fragments.glsl"
// Where rows are not aligned, store_result() gets one sum at a time, so that neighbouring threads
// write neighbouring elements. See output.glsl.
#define STORES_SINGLY OUT_UNROLLED
#endif
#include "ops/tile/grid.glsl"

// Elements of type IN as they lie in memory. They are decoded late, so that nothing waits for the
// load while the previous step is being multiplied.
#define Piece uvec4
const Piece ZERO_PIECE = Piece(0);

// A piece of one element.
Piece load_narrow(Address at) { return Piece(PASTE(load_bits, SIZE(IN))(at), 0, 0, 0); }

// A piece of WIDE elements, at an address that is a multiple of their size.
Piece load_wide(Address at) {
#if WIDE * SIZE(IN) == 16
  return load_words4(at);
#else
  return Piece(load_words2(at), 0, 0);
#endif
}

// For a wide piece that has to be gathered: fills element i of what began as ZERO_PIECE.
void load_into(inout Piece piece, uint i, Address at) {
#if SIZE(IN) == 4
  piece[i] = load_bits4(at);
#else
  piece[i / 2] |= load_bits2(at) << (i % 2 * 16);
#endif
}

// A piece of WIDE values, rounded to IN. Ties in bf16 go away from zero, which takes a third of the
// instructions. That could carry a NaN's bits into its sign, so only `finite` values are rounded.
Piece piece_of(float values[WIDE], bool finite) {
  Piece piece = ZERO_PIECE;
  [[unroll]] for (uint i = 0; i < WIDE * SIZE(IN) / 4; ++i) {
#if SIZE(IN) == 4
    piece[i] = floatBitsToUint(values[i]);
#elif IS_BFLOAT(IN)
    const uvec2 bits =
        floatBitsToUint(vec2(values[2 * i], values[2 * i + 1])) + (finite ? 0x8000u : 0u);
    piece[i] = bits.x >> 16 | bits.y & 0xffff0000u;
#else
    piece[i] = pack2_f16(vec2(values[2 * i], values[2 * i + 1]));
#endif
  }
  return piece;
}

float element_of(Piece piece, uint i) {
#if SIZE(IN) == 4
  return uintBitsToFloat(piece[i]);
#else
  return PASTE(unpack2_, IN)(piece[i / 2])[i % 2];
#endif
}

#endif
