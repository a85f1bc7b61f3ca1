// Scans one segment of several rows. Without a target it writes only each segment's total; with
// one, `totals` has been scanned and gives the segment its start.
#include "ops/index/bits.glsl"
#include "ops/index/walk.glsl"
#include "ops/scan/scan_states.glsl"

struct Args {
  Address source;
  Address target;
  Address indices;
  Address totals;  // [row][segment]
  uint states;     // the source and the target are themselves totals, with strides in words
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

State load_state(uint at, uint position) {
  if (args.states != 0) return decode_state(load_words4(element_at(args.source, at, 4)));
  return state_of(Value(LOAD(X, args.source, at)), position);
}

void store_state(uvec3 at, State state) {
  if (args.states != 0) {
    store_words4(element_at(args.target, at.y, 4), encode_state(state));
    return;
  }
  STORE(Y, args.target, at.y, value_of(state));
  if (KIND >= MAX) store_i64(args.indices, at.z, int64_t(uint64_t(state.extra)));
}

// Leaves in `partial` the scan of the threads of each row, which are `spacing` apart.
void scan_threads(State mine, uint lane, uint spacing) {
  barrier();
  partial[THREAD] = mine;
  for (uint distance = 1; distance < 1u << args.thread_bits; distance *= 2) {
    barrier();
    if (lane >= distance) mine = joined(partial[THREAD - distance * spacing], mine);
    barrier();
    partial[THREAD] = mine;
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
  const Address total = element_at(args.totals, row * args.segments.value + segment, 16);

  State carried = identity();
  if (used && args.target != 0 && segment > 0) carried = decode_state(load_words4(total - 16));
  const uint begin = segment * args.tiles * threads * ITEMS;
  const uint length = min(args.tiles * threads * ITEMS, args.row_length - begin);
  for (uint tile = 0; tile < length; tile += threads * ITEMS) {
    const uint first = tile + lane * ITEMS;
    State items[ITEMS];
    [[unroll]] for (uint k = 0; k < ITEMS; ++k) {
      const uint position = begin + first + k;
      items[k] = identity();
      if (used && first + k < length) {
        items[k] = load_state(start.x + position * args.strides.x, position);
      }
    }
    [[unroll]] for (uint k = 1; k < ITEMS; ++k)
      items[k] = joined(items[k - 1], items[k]);
    scan_threads(items[ITEMS - 1], lane, spacing);
    State before = carried;
    if (lane > 0) before = joined(carried, partial[THREAD - spacing]);
    carried = joined(carried, partial[THREAD + (threads - 1 - lane) * spacing]);
    if (!used || args.target == 0) continue;
    [[unroll]] for (uint k = 0; k < ITEMS; ++k) {
      if (first + k < length) {
        store_state(start + (begin + first + k) * args.strides, joined(before, items[k]));
      }
    }
  }
  if (used && args.target == 0 && lane == 0) store_words4(total, encode_state(carried));
}
