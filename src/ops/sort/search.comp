// A binary search for each value in its row of a sorted tensor.
#include "ops/index/bits.glsl"
#include "ops/sort/keys.glsl"

struct Args {
  Address target;
  Address sorted;
  Address values;
  KeyFormat format;
  uint value_bytes;
  uint target_bytes;
  uint row_length;
  Divisor values_in_row;
  uint count;
  uint search;
};
#include "codegen/glsl/arguments.glsl"

const uint RIGHT = 1, PRESENT = 2;

void run(uint group) {
  const uint i = group * WORKGROUP_SIZE + THREAD;
  if (i >= args.count) return;
  const uint row = quotient(i, args.values_in_row) * args.row_length;
  const uint64_t value = load_bits(args.values, i, args.value_bytes);
  const uint64_t wanted = key_of(args.format, value);
  uint low = is_nan(args.format, value) ? args.row_length : 0;
  uint high = args.row_length;
  bool present = false;
  while (low < high) {
    const uint middle = low + (high - low) / 2;
    const uint64_t bound = load_bits(args.sorted, row + middle, args.value_bytes);
    const uint64_t key = key_of(args.format, bound);
    present = present || key == wanted;
    // The CPU's searchsorted goes right at a NaN, since its comparison fails.
    const bool compares = args.search == PRESENT || !is_nan(args.format, bound);
    if (compares && (args.search == RIGHT ? key > wanted : key >= wanted)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  store_bits(args.target, i, args.target_bytes, args.search == PRESENT ? uint(present) : low);
}
