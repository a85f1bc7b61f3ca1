// For each row of a block mask and each block, the first listed block from there on, or else the
// number of blocks. That is doubled, and 1 is added if the mask function must be asked there.

struct Args {
  Address route;
  Address partial_counts;
  Address partial_lists;
  Address full_counts;
  Address full_lists;
  uint partial_width;
  uint full_width;
  uint count;
  Divisor blocks;
};
#include "codegen/glsl/arguments.glsl"

uint first_listed(Address counts, Address lists, uint width, uint row, uint block) {
  const uint count = min(uint(load_i32(counts, row)), width);
  uint first = args.blocks.value;
  for (uint i = 0; i < count; ++i) {
    const uint listed = uint(load_i32(lists, row * width + i));
    if (listed >= block) first = min(first, listed);
  }
  return first;
}

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  uint row = i;
  const uint block = peel(row, args.blocks);
  const uint partial =
      first_listed(args.partial_counts, args.partial_lists, args.partial_width, row, block);
  const uint full = first_listed(args.full_counts, args.full_lists, args.full_width, row, block);
  store_i32(args.route, i, int(min(2 * partial + 1, 2 * full)));
}
