// A product for each group of A's rows, or without BY_ROWS for each group of k.

#include "ops/tile/tile.glsl"

// After tile.glsl, which enables extensions.
#include "ops/tile/output.glsl"

// Strides are those of the group, the line (a row of A, a column of B) and k.
struct Args {
  Output result;
  Address a;
  Address b;
  Address ends;
  Address fault;
  uvec3 a_strides;
  uvec3 b_strides;
  uint m;
  uint n;
  uint k;
  uint groups;
};
#include "codegen/glsl/arguments.glsl"

// The group, and its first row and first k.
uvec3 origin;

uint open_a(uint m, uint k) { return offset_in(args.a_strides, origin + uvec3(0, m, k)); }
uint open_b(uint n, uint k) { return offset_in(args.b_strides, uvec3(origin.x, n, origin.z + k)); }
#include "ops/matmul/strided.glsl"

void store_result(uint m, uint n, vec4 sums) {
  store_output(args.result, uvec3(origin.x, origin.y + m, n), args.n - n, sums);
}

#include "ops/tile/product.glsl"

uint divided_size() { return BY_ROWS != 0 ? args.m : args.k; }

// However wrong the ends are, groups stay in order and in range.
uint end_of(uint index, uint start) {
  return clamp(uint(max(load_i32(args.ends, index), 0)), start, divided_size());
}

void check_ends() {
  for (uint index = 0, start = 0; index < args.groups; ++index) {
    const int end = load_i32(args.ends, index);
    start = end_of(index, start);
    if (uint(end) != start) report_bad_index(args.fault, int64_t(end), int64_t(divided_size()));
  }
}

void run(uint group) {
  if (group == 0 && THREAD == 0) check_ends();
  const uint tiles_n = ceil_div(args.n, TILE_N);
#if BY_ROWS
  // The rows after the last group are one more, with nothing to add up.
  uint start = 0;
  uint first_tile = 0;
  uvec4 own = uvec4(0);  // the index, first row, rows and first tile
  for (uint index = 0; index <= args.groups; ++index) {
    const uint stated = end_of(min(index, args.groups - 1), start);
    const uint end = index < args.groups ? stated : args.m;
    if (first_tile <= group) own = uvec4(index, start, end - start, first_tile);
    first_tile += ceil_div(end - start, TILE_M) * tiles_n;
    start = end;
  }
  if (group >= first_tile) return;
  origin = uvec3(min(own.x, args.groups - 1), own.y, 0);
  const uint k = own.x < args.groups ? args.k : 0;
  multiply_tile(TileGrid(own.z, args.n, k, k, 1), group - own.w);
#else
  const uint tiles = ceil_div(args.m, TILE_M) * tiles_n;
  const uint index = group / tiles;
  const uint before = end_of(max(index, 1) - 1, 0);
  origin = uvec3(index, 0, index == 0 ? 0 : before);
  const uint k = end_of(index, origin.z) - origin.z;
  multiply_tile(TileGrid(args.m, args.n, k, k, 1), group - index * tiles);
#endif
}
