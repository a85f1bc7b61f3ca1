// Turns the totals of each row's segments into a Fenwick tree, in place: counting from 1, node i
// covers the segments that end at i, as many as the lowest set bit of i. A thread takes NODES nodes
// that are `spacing` apart, and so builds several levels.
#include "ops/scan/scan_states.glsl"

struct Args {
  Address totals;  // [row][segment]
  uint segments;
  uint spacing;
  uint count;
  Divisor threads_in_row;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  uint row = group * WORKGROUP_SIZE + THREAD;
  if (row >= args.count) return;
  const uint first = (peel(row, args.threads_in_row) * NODES + 1) * args.spacing - 1;
  const uint start = row * args.segments;
  State nodes[NODES];
  [[unroll]] for (uint i = 0; i < NODES; ++i) {
    nodes[i] = load_state(args.totals, start + min(first + i * args.spacing, args.segments - 1));
  }
  [[unroll]] for (uint i = 1; i < NODES; i += 2) {
    [[unroll]] for (uint stretch = 1; stretch < NODES; stretch *= 2) {
      if ((i + 1) % (2 * stretch) == 0) nodes[i] = joined(nodes[(i - stretch) % NODES], nodes[i]);
    }
    const uint node = first + i * args.spacing;
    if (node < args.segments) store_state(args.totals, start + node, nodes[i]);
  }
}
