// Which part of a product a workgroup computes.
#ifndef KEEL_TILE_GRID_GLSL
#define KEEL_TILE_GRID_GLSL

// The twin of TileGrid in ops/tile/plan.h.
struct TileGrid {
  uint m;
  uint n;
  uint k;
  uint k_per_split;
  uint splits;
};

struct Tile {
  uint batch;
  uint split;
  uint m;  // the first row and column
  uint n;
  uint k_begin;
  uint k_end;
  uint k;  // where the step that is being fetched starts
};
Tile tile;

// Groups walk down bands of this many tile rows, so that those running together share operands in
// the cache.
const uint BAND = 8;

void locate_tile(TileGrid grid, uint group) {
  const uint tiles_m = ceil_div(grid.m, TILE_M);
  const uint tiles_n = ceil_div(grid.n, TILE_N);
  const uint matrix = group / (tiles_m * tiles_n);
  const uint in_matrix = group - matrix * tiles_m * tiles_n;
  const uint first_row = in_matrix / (BAND * tiles_n) * BAND;
  const uint in_band = in_matrix - first_row * tiles_n;
  const uint rows = min(BAND, tiles_m - first_row);
  const uint column = in_band / rows;
  tile.m = (first_row + in_band - column * rows) * TILE_M;
  tile.n = column * TILE_N;
  tile.batch = matrix / grid.splits;
  tile.split = matrix - tile.batch * grid.splits;
  tile.k_begin = tile.split * grid.k_per_split;
  tile.k_end = tile.k_begin + min(grid.k_per_split, grid.k - tile.k_begin);
}

#endif
