// A binary search for each value in its row of a sorted tensor.
#include "ops/index/bits.glsl"

struct Args {
  Address target;
  Address sorted;
  Address values;
  uint index_bytes;
  uint row_length;
  Divisor values_in_row;
  uint count;
  uint right;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const uint row = quotient(i, args.values_in_row) * args.row_length;
  const VALUE(X) value = LOAD(X, args.values, i);
  uint low = 0;
  uint high = args.row_length;
  while (low < high) {
    const uint middle = low + (high - low) / 2;
    const VALUE(X) bound = LOAD(X, args.sorted, row + middle);
    // A comparison with NaN fails, which sends the search to the right, as on the CPU.
    if (args.right != 0 ? bound > value : bound >= value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  store_bits(args.target, i, args.index_bytes, low);
}
