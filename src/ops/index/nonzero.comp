// Counts the non-zero elements in each workgroup's span, or with LIST writes where they are.
#include "ops/index/bits.glsl"
#include "ops/index/walk.glsl"

struct Args {
  Address source;
  Address counts;
  Address list;
  uint64_t significant_bits;
  uint bytes;
  uint count;
  uint span;
  uint rows;
  uint coordinates;  // or else offsets
  uint row_stride;
  uint column_stride;
  Walk walk;  // source, the tensor whose offsets are listed
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

shared uint sums[WORKGROUP_SIZE];

// The sum of `value` over the threads before this one, and in `total` over all.
uint sum_before(uint value, out uint total) {
  barrier();
#if HAS_SUBGROUPS
  uint before = subgroupExclusiveAdd(value);
  if (gl_SubgroupInvocationID == SUBGROUP_SIZE - 1) sums[gl_SubgroupID] = before + value;
  barrier();
  total = 0;
  for (uint other = 0; other < WORKGROUP_SIZE / SUBGROUP_SIZE; ++other) {
    if (other == gl_SubgroupID) before += total;
    total += sums[other];
  }
  return before;
#else
  uint sum = value;
  sums[THREAD] = sum;
  for (uint distance = 1; distance < WORKGROUP_SIZE; distance *= 2) {
    barrier();
    if (THREAD >= distance) sum += sums[THREAD - distance];
    barrier();
    sums[THREAD] = sum;
  }
  barrier();
  total = sums[WORKGROUP_SIZE - 1];
  return sum - value;
#endif
}

bool is_nonzero(uint i) {
  return (load_bits(args.source, walk(i).x, args.bytes) & args.significant_bits) != 0;
}

void write_row(uint row, uint i) {
  if (args.coordinates == 0) {
    store_word(args.list, row, walk(i).y);
    return;
  }
  [[unroll]] for (uint d = 0; d < WALK_CAPACITY; ++d) {
    if (d >= args.walk.rank) break;
    const uint at = row * args.row_stride + (args.walk.rank - 1 - d) * args.column_stride;
    store_i64(args.list, at, int64_t(uint64_t(peel(i, args.walk.axes[d].size))));
  }
}

void run(uint group) {
  const uint begin = group * args.span;
  const uint length = min(args.span, args.count - begin);
  uint mine = 0;
  uint found;
#if LIST
  for (uint other = THREAD; other < group; other += WORKGROUP_SIZE) {
    mine += load_word(args.counts, other);
  }
  sum_before(mine, found);
  for (uint tile = 0; tile < length; tile += WORKGROUP_SIZE * ITEMS) {
    const uint first = tile + THREAD * ITEMS;
    uint flags = 0;
    for (uint k = 0; k < ITEMS && first + k < length; ++k) {
      flags |= uint(is_nonzero(begin + first + k)) << k;
    }
    uint in_tile;
    uint row = found + sum_before(bitCount(flags), in_tile);
    found += in_tile;
    for (; flags != 0 && row < args.rows; flags &= flags - 1) {
      write_row(row++, begin + first + findLSB(flags));
    }
  }
#else
  for (uint i = THREAD; i < length; i += WORKGROUP_SIZE) mine += uint(is_nonzero(begin + i));
  sum_before(mine, found);
  if (THREAD == 0) store_word(args.counts, group, found);
#endif
}
