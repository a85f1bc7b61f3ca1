// A filter's gradient as the product of the target's gradient and the source's windows. k is the
// pixel, and the columns are the terms of a filter in the order of its memory format.

#include "ops/conv/windows.glsl"
#include "ops/tile/output.glsl"

struct Args {
  Output result;
  Address source;
  Address gradient;
  Geometry geometry;
  TileGrid grid;
  uint groups;
};
#include "codegen/glsl/arguments.glsl"

Piece fetch_gradient(uint offset) {
  const Address at = readable_address(args.gradient, offset, args.geometry.target_extent);
  return A_WIDTH == 1 ? load_narrow(at) : load_wide(at);
}

// The gradient is dense.
#if TARGET_LAST
#define CursorA uint
uint channels() { return args.groups * args.geometry.outputs; }
uint open_a(uint m, uint k) { return k * channels() + tile.batch * args.geometry.outputs + m; }
Piece fetch_a(uint offset) { return fetch_gradient(offset); }
void advance_a(inout uint offset) { offset += TILE_K * channels(); }
#else
struct CursorA {
  uint offset;
  uint pixel;  // within the step
};

CursorA open_a(uint m, uint k) {
  const uint channel = tile.batch * args.geometry.outputs + m;
  return CursorA(channel * args.geometry.target_channel_stride, k % TILE_K);
}

Piece fetch_a(CursorA cursor) {
  const Geometry g = args.geometry;
  const uint pixel = tile.k + cursor.pixel;
  const uint plane = g.positions_x.value * g.positions_y.value * g.positions_z.value;
  return fetch_gradient(cursor.offset + pixel +
                        locate_pixel(g, pixel).w * (g.target_batch_stride - plane));
}

void advance_a(inout CursorA cursor) {}
#endif

struct CursorB {
  Spot tap;
  uint pixel;
};

CursorB open_b(uint n, uint k) {
  return CursorB(locate_term(args.geometry, tile.batch, n, SOURCE_LAST != 0), k % TILE_K);
}

Piece fetch_b(CursorB cursor) {
  const Spot window = window_of(args.geometry, locate_pixel(args.geometry, tile.k + cursor.pixel));
  return fetch_tap(args.source, args.geometry, window, cursor.tap, B_WIDTH);
}

void advance_b(inout CursorB cursor) {}

void store_result(uint m, uint n, vec4 sums) {
  const uint matrix = tile.split * args.groups + tile.batch;
  store_output(args.result, uvec3(matrix, m, n), args.grid.n - n, sums);
}

#include "ops/tile/product.glsl"

void run(uint group) { multiply_tile(args.grid, group); }
