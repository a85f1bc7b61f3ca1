// For kernels that hold whole rows in registers: see ops/reduce/rows.h. Each thread has PACKS packs
// of its row. The last member of Args is `Rows rows`.
#include "codegen/glsl/workgroup.glsl"
#include "ops/reduce/packs.glsl"

struct Rows {
  uint count;
  uint size;
  uint width;
};

// This thread's share. A thread past the last row repeats that row, and stores nothing.
struct Row {
  uint index;
  uint size;
  uint width;
  uint lane;
  bool live;
};

Row row_of(Rows rows, uint group) {
  const int width_bits = findLSB(rows.width);
  const uint index = group * (WORKGROUP_SIZE >> width_bits) + (THREAD >> width_bits);
  return Row(min(index, rows.count - 1), rows.size, rows.width, THREAD & (rows.width - 1),
             index < rows.count);
}

uint column_of(Row row, uint pack) { return 4 * (pack * row.width + row.lane); }

// The elements from the pack's first to the end of the row.
uint remainder_of(Row row, uint pack) { return row.size - min(column_of(row, pack), row.size); }

// `values`, with `filler` past the end of the row.
vec4 within(Row row, uint pack, vec4 values, float filler) {
  const uvec4 items = VECTOR != 0 ? uvec4(0) : uvec4(0, 1, 2, 3);
  return mix(vec4(filler), values, lessThan(items, uvec4(remainder_of(row, pack))));
}

float sum_of(vec4 values) { return (values.x + values.y) + (values.z + values.w); }

#define EACH_PACK(pack) [[unroll]] for (uint pack = 0; pack < PACKS; ++pack)

#define ROW_START(X, base, row) ADVANCE(X, base, uint64_t(row.index) * row.size)

// A pack past the end of the row repeats the start, so that no load waits for a branch.
#define LOAD_ROW(X, start, row, pack)                                               \
  LOAD_PACK(X, start, (remainder_of(row, pack) != 0 ? column_of(row, pack) : 0), 1, \
            remainder_of(row, pack))

#define STORE_ROW(X, start, row, pack, values)                                   \
  if (row.live && remainder_of(row, pack) != 0) {                                \
    STORE_PACK(X, start, column_of(row, pack), remainder_of(row, pack), values); \
  }

// These take the start of the tensor. Fused tensors are small enough for 32-bit offsets.
#ifdef HAS_INPUT_HOOK
#define INPUT_ROW(X, base, row, pack)                                                            \
  INPUT_PACK(X, base,                                                                            \
             row.index* row.size + (remainder_of(row, pack) != 0 ? column_of(row, pack) : 0), 1, \
             remainder_of(row, pack), row.live && remainder_of(row, pack) != 0)
#else
#define INPUT_ROW(X, base, row, pack) LOAD_ROW(X, ROW_START(X, base, row), row, pack)
#endif

#ifdef HAS_OUTPUT_HOOK
#define OUTPUT_ROW(X, base, row, pack, values)                                                 \
  if (row.live && remainder_of(row, pack) != 0) {                                              \
    OUTPUT_PACK(X, base, row.index * row.size + column_of(row, pack), remainder_of(row, pack), \
                values);                                                                       \
  }
#else
#define OUTPUT_ROW(X, base, row, pack, values) \
  STORE_ROW(X, ROW_START(X, base, row), row, pack, values)
#endif
