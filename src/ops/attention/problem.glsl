// The arguments that all attention kernels share, and the pieces of memory that they work on.

struct Strided {
  Address data;
  uint batch;
  uint head;
  uint row;
  uint column;
};

struct Problem {
  Strided query;
  Strided key;
  Strided value;
  Strided mask;
  Address dropout_keys;
  uint all_heads;  // over the whole batch
  uint heads;
  uint heads_per_key;
  uint queries;
  uint keys;
  uint causal;
  uint cohort;
  uint drop_below;
  float keep_gain;
  float scale;
};

#ifdef FLEX_TABLES
struct Flex {
  Address fault;
  Address route;
#if FLEX_TABLES
  Address tables[FLEX_TABLES];
#endif
  uint route_batch;
  uint route_head;
  uint blocks;
  uint own_block;
  uint other_block;
  uint numbers[FLEX_NUMBERS];
};
#define EXTRA_PART Flex flex_part;
#elif defined(RAGGED)
struct Ragged {
  Address segments;
  uint count;
  uint left;
  uint right;
  float cap;
  float scale_over_cap;
  uint unused;
};
#define EXTRA_PART Ragged ragged_part;
#else
#define EXTRA_PART
#endif

// Rows of HEAD adjacent elements, each aligned to 16 bytes.
struct Matrix {
  Address data;
  uint stride;
  uint rows;
};

// What the backward pass knows about one query. See prepare.comp.
struct Summary {
  float logsumexp;
  float delta;
  float residual;
  float unused;
};

layout(buffer_reference, scalar, buffer_reference_align = 16) restrict readonly buffer Summaries {
  Summary at[];
};

#include "ops/tile/constants.glsl"

#define LOG2E 1.4426950408889634
#define UNROLLED(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

uint64_t offset_of(Strided tensor, uint batch, uint head) {
  return uint64_t(batch) * tensor.batch + uint64_t(head) * tensor.head;
}

// `first` is less than the number of rows.
Matrix rows_from(Matrix matrix, uint first, uint element_size) {
  return Matrix(matrix.data + uint64_t(first) * matrix.stride * element_size, matrix.stride,
                matrix.rows - first);
}

// The launcher keeps strides small enough for a tile's offsets to fit in 32 bits.
Address element_at(Matrix matrix, uint row, uint column, uint element_size) {
  return matrix.data + (row * matrix.stride + column) * element_size;
}
