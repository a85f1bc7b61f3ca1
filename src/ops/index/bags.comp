// One thread reduces one feature of one bag.
#include "codegen/glsl/math.glsl"

struct Args {
  Address target;
  Address sizes;
  Address winners;
  Address table;
  Address indices;
  Address offsets;
  Address weights;
  Address fault;
  int64_t padding_index;
  uint rows;
  uint row_stride;
  uint feature_stride;
  uint index_count;
  uint offset_count;
  Divisor features;
  uint count;
  uint mode;
};
#include "codegen/glsl/arguments.glsl"

const uint MEAN = 1, MAX = 2;

bool is_below(int64_t index, int64_t size) {
  const bool below = index >= 0 && index < size;
  if (!below) report_bad_index(args.fault, index, size);
  return below;
}

// Empty unless the offsets start at 0 and rise to at most the number of indices.
uvec2 range_of(uint bag) {
  const int64_t limit = int64_t(uint64_t(args.index_count));
  const int64_t begin = LOAD(I, args.offsets, bag);
  const int64_t end = bag + 1 < args.offset_count ? LOAD(I, args.offsets, bag + 1) : limit;
  const bool valid = is_below(end, limit + 1) && is_below(begin, bag == 0 ? 1l : end + 1);
  return valid ? uvec2(begin, end) : uvec2(0);
}

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  uint bag = i;
  const uint feature = peel(bag, args.features);
  const uvec2 range = range_of(bag);
  float result = 0.0;
  uint winner = 0;
  uint size = 0;
  for (uint item = range.x; item < range.y; ++item) {
    const int64_t row = LOAD(I, args.indices, item);
    if (!is_below(row, int64_t(uint64_t(args.rows))) || row == args.padding_index) continue;
    float value = LOAD(X, args.table, uint(row) * args.row_stride + feature * args.feature_stride);
    if (args.weights != 0) value *= LOAD(X, args.weights, item);
    if (args.mode != MAX) {
      result += value;
    } else if (size == 0 || value > result) {
      result = value;
      winner = uint(row);
    }
    ++size;
  }
  STORE(X, args.target, i, args.mode == MEAN ? m_div(result, float(max(size, 1))) : result);
  if (args.winners != 0) STORE(I, args.winners, i, winner);
  if (feature == 0) STORE(I, args.sizes, bag, size);
}
