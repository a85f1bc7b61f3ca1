// Makes the row swaps of an LU factorization, with a thread for each column.
#include "codegen/glsl/bad_value.glsl"
#include "ops/index/bits.glsl"
#include "ops/linalg/matrix.glsl"

struct Args {
  Matrix a;
  Address pivots;
  Address fault;
  uint pivot_stride;
  uint bytes;
  uint rows;
  uint count;  // of threads
  Divisor columns;
  uint first;  // the row of the first swap
  uint swaps;
  uint undo;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  uint batch = group * WORKGROUP_SIZE + THREAD;
  if (batch >= args.count) return;
  const uint column = peel(batch, args.columns);
  for (uint i = 0; i < args.swaps; ++i) {
    const uint swap = args.undo != 0 ? args.swaps - 1 - i : i;
    const uint row = args.first + swap;
    const uint other = uint(load_i32(args.pivots, batch * args.pivot_stride + swap)) - 1;
    if (other >= args.rows) {
      report_bad_value(args.fault);
    } else if (other != row) {
      const Address here =
          element_at(args.a.data, offset_of(args.a, batch, row, column), args.bytes);
      const Address there =
          element_at(args.a.data, offset_of(args.a, batch, other, column), args.bytes);
      const uvec4 held = load_element(here, args.bytes);
      store_element(here, args.bytes, load_element(there, args.bytes));
      store_element(there, args.bytes, held);
    }
  }
}
