// Scans one segment of several rows. Without a target it writes only each segment's total; with
// one, `totals` is the tree of scan_tree.comp, and gives what comes before the segment.
//
// Each level of the scan joins the last result of one stretch to every result of the next. So a
// result continues from the very bits of the one before it, and rounding cannot make it step back.
#include "ops/index/bits.glsl"
#include "ops/index/walk.glsl"
#include "ops/scan/scan_states.glsl"

struct Args {
  Address source;
  Address target;
  Address indices;
  Address totals;  // [row][segment]
  uint rows;
  uint row_length;
  uint thread_bits;  // log2 of the threads in a row
  uint rows_adjacent;
  uint tiles;
  Divisor segments;
  uvec3 strides;  // along a row
  Walk walk;      // over the rows: source, target, indices
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

shared State partial[WORKGROUP_SIZE];

State items[ITEMS];

void put_before_items(State before) {
  [[unroll]] for (uint k = 0; k < ITEMS; ++k)
    items[k] = joined(before, items[k]);
}

// Scans the items of the threads of each row, which are `spacing` apart, and leaves each thread's
// last one in `partial`.
void scan_threads(uint lane, uint spacing) {
  [[unroll]] for (uint k = 1; k < ITEMS; ++k)
    items[k] = joined(items[k - 1], items[k]);
  barrier();
  partial[THREAD] = items[ITEMS - 1];
  for (uint stretch = 1; stretch < 1u << args.thread_bits; stretch *= 2) {
    barrier();
    if ((lane & stretch) != 0) {
      put_before_items(partial[THREAD - ((lane & (stretch - 1)) + 1) * spacing]);
      partial[THREAD] = items[ITEMS - 1];
    }
  }
  barrier();
}

void run(uint group) {
  const uint segment = peel(group, args.segments);
  const uint threads = 1u << args.thread_bits;
  const uint rows_here = WORKGROUP_SIZE >> args.thread_bits;
  const bool adjacent = args.rows_adjacent != 0;
  const uint spacing = adjacent ? rows_here : 1;
  const uint lane = (THREAD / spacing) & (threads - 1);
  const uint row = group * rows_here + (adjacent ? THREAD % rows_here : THREAD / threads);
  const bool used = row < args.rows;
  const uvec3 start = walk(row).xyz;
  const Address totals = element_at(args.totals, row * args.segments.value, STATE_BYTES);

  State carried = identity();
  const uint begin = segment * args.tiles * threads * ITEMS;
  const uint length = min(args.tiles * threads * ITEMS, args.row_length - begin);
  for (uint tile = 0; tile < length; tile += threads * ITEMS) {
    const uint first = tile + lane * ITEMS;
    [[unroll]] for (uint k = 0; k < ITEMS; ++k) {
      const uint position = begin + first + k;
      items[k] = identity();
      if (used && first + k < length) {
        const uint at = start.x + position * args.strides.x;
        items[k] = state_of(Value(LOAD(X, args.source, at)), position);
      }
    }
    scan_threads(lane, spacing);
    put_before_items(carried);
    carried = joined(carried, partial[THREAD + (threads - 1 - lane) * spacing]);
    if (!used || args.target == 0) continue;
    for (uint end = segment; end != 0; end &= end - 1)
      put_before_items(load_state(totals, end - 1));
    [[unroll]] for (uint k = 0; k < ITEMS; ++k) {
      if (first + k >= length) continue;
      const uvec3 at = start + (begin + first + k) * args.strides;
      STORE(Y, args.target, at.y, value_of(items[k]));
      if (KIND >= MAX && args.indices != 0) {
        store_i64(args.indices, at.z, int64_t(uint64_t(items[k].extra)));
      }
    }
  }
  if (used && args.target == 0 && lane == 0) store_state(totals, segment, carried);
}
