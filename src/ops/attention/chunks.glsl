// What the inner products on matrix cores share: the streamed tiles, on their way from memory.

// A chunk is eight halves. Rows are an odd number of chunks apart, against bank conflicts.
#define ROW_CHUNKS (HEAD / 8)
#define PITCH (ROW_CHUNKS + 1)
#define TILE_CHUNKS (COLUMNS * ROW_CHUNKS)
#define PASSES ((TILE_CHUNKS + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE)
#define TILE_CHUNK (FRESH_THREAD + pass * WORKGROUP_SIZE)

Matrix streams[2];
uvec4 fetched[2][PASSES];

// Rows past the end repeat the last one, which needs no branch. They only meet weights of zero.
uvec4 fetch(Matrix tile, uint row, uint chunk) {
  return Constant16(element_at(tile, min(row, tile.rows - 1), chunk * 8, 2)).value;
}
