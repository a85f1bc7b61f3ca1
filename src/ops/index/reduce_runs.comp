// Combines the values of each run of equal offsets into the table.
//
// A thread walks the runs that start in its window of positions. So that a long run does not make
// it slow, earlier passes have combined every aligned chunk of 32, 32^2, ... positions that lies
// inside one run. With VECTOR a thread's lanes are aligned neighbours, which changes no bit.
#include "codegen/glsl/math.glsl"
#include "ops/index/index_pair.glsl"
#include "ops/index/walk.glsl"

struct Args {
  Address table;
  Address values;
  Address offsets;
  Address order;     // 0 if each batch is one position
  Address partials;  // [chunk][lane], for level 1, then level 2, ...
  uint positions;
  Divisor batch_length;
  uint position_stride;
  uint lanes;
  Divisor threads_each;  // for one position
  uint threads;
  uint window;
  uint level;  // whose chunks this pass combines; 0 for the last pass, which writes the table
  uint levels;
  uint combine;
  uint include_self;
  Walk walk;  // over the lanes: values, table
};
#include "codegen/glsl/arguments.glsl"
DEFINE_WALK

const uint SUM = 0, MEAN = 1, PRODUCT = 2, MAX = 3, MIN = 4;
const uint UNROLL = 4;  // loads in flight for each lane

#define Value VALUE(X)
#define EACH_LANE [[unroll]] for (uint k = 0; k < LANES; ++k)
#if IS_REAL(X)
#define PARTIAL f32
#define HIGHEST INF
#define LOWEST (-INF)
#define GREATER m_max
#define LESSER m_min
#else
#if IS_WIDE(X)
#define PARTIAL i64
#define HIGHEST 0x7fffffffffffffffl
#else
#define PARTIAL i32
#define HIGHEST 0x7fffffff
#endif
#define LOWEST (-HIGHEST - 1)
#define GREATER max
#define LESSER min
#endif

uint batch_start;
uint lane[LANES];
uvec2 lane_at[LANES];
Value total[LANES];

Value identity() {
  if (args.combine == MAX) return LOWEST;
  if (args.combine == MIN) return HIGHEST;
  return Value(args.combine == PRODUCT);
}

Value combined(Value a, Value b) {
  if (args.combine <= MEAN) return a + b;
  if (args.combine == PRODUCT) return a * b;
  return args.combine == MAX ? GREATER(a, b) : LESSER(a, b);
}

// Integers wrap to their type first and then round down, as on the CPU.
Value mean(Value sum, uint count) {
#if IS_REAL(X)
  return m_div(sum, float(count));
#else
  const int64_t wrapped = int64_t(ROUND(X, sum));
  const uint64_t magnitude = uint64_t(wrapped < 0 ? ~wrapped : wrapped) / count;
  return Value(wrapped < 0 ? ~int64_t(magnitude) : int64_t(magnitude));
#endif
}

uint first_chunk_of(uint level) {
  uint chunks = 0;
  for (uint below = 1; below < level; ++below) chunks += args.positions >> (below * CHUNK_BITS);
  return chunks;
}

uint value_row(uint item) {
  return (batch_start + (args.order != 0 ? load_word(args.order, item) : 0)) * args.position_stride;
}

void load_lanes(uint row, out Value loaded[LANES]) {
#if VECTOR
  const vec4 four = LOAD4(X, args.values, row + lane_at[0].x);
  EACH_LANE loaded[k] = four[k];
#else
  EACH_LANE loaded[k] = LOAD(X, args.values, row + lane_at[k].x);
#endif
}

// Items past the end are clamped rather than skipped, so that all loads are in flight together.
void add_values(uint item, uint stop) {
  for (; item < stop; item += min(UNROLL, stop - item)) {
    Value loaded[UNROLL][LANES];
    [[unroll]] for (uint j = 0; j < UNROLL; ++j)
      load_lanes(value_row(item + min(j, stop - item - 1)), loaded[j]);
    [[unroll]] for (uint j = 0; j < UNROLL; ++j) {
      EACH_LANE total[k] = j < stop - item ? combined(total[k], loaded[j][k]) : total[k];
    }
  }
}

void add_partials(uint chunk, uint stop) {
  for (; chunk < stop; ++chunk) {
    const uint row = chunk * args.lanes;
    EACH_LANE total[k] = combined(total[k], LOAD(PARTIAL, args.partials, row + lane[k]));
  }
}

// Takes the largest chunks that fit, up to those of level `top`.
void add_range(uint begin, uint end, uint top) {
  while (begin < end) {
    const uint fitting = min(uint(findLSB(begin)), uint(findMSB(end - begin))) / CHUNK_BITS;
    const uint level = min(fitting, top);
    const uint shift = level * CHUNK_BITS;
    const uint item = begin >> shift;
    uint stop = end >> shift;
    if (level < top) stop = min(stop - 1, item | ((1u << CHUNK_BITS) - 1)) + 1;
    if (level == 0) {
      add_values(item, stop);
    } else {
      add_partials(first_chunk_of(level) + item, first_chunk_of(level) + stop);
    }
    begin = stop << shift;
  }
}

bool continues(uint last, uint step, uint offset) {
  return step < args.positions - last && load_word(args.offsets, last + step) == offset;
}

uint end_of_run(uint last, uint offset) {
  uint step = 1;
  for (; continues(last, step, offset); step *= 2) last += step;
  for (step /= 2; step > 0; step /= 2) {
    if (continues(last, step, offset)) last += step;
  }
  return last + 1;
}

// Gives `total` the combination of a stretch of one run, with what it holds already.
void add_stretch(uint begin, uint end, uint top) {
  batch_start = quotient(begin, args.batch_length) * args.batch_length.value;
  add_range(begin, end, top);
}

void reduce_chunk(uint chunk) {
  const uint begin = chunk << (args.level * CHUNK_BITS);
  const uint end = (chunk + 1) << (args.level * CHUNK_BITS);
  const uint offset = load_word(args.offsets, begin);
  if (offset == NOWHERE || load_word(args.offsets, end - 1) != offset) return;
  EACH_LANE total[k] = identity();
  add_stretch(begin, end, args.level - 1);
  const uint row = (first_chunk_of(args.level) + chunk) * args.lanes;
  EACH_LANE STORE(PARTIAL, args.partials, row + lane[k], total[k]);
}

void reduce_run(uint begin, uint end, uint offset) {
  EACH_LANE total[k] = identity();
#if VECTOR
  if (args.include_self != 0) {
    const vec4 own = LOAD4(X, args.table, offset + lane_at[0].y);
    EACH_LANE total[k] = own[k];
  }
#else
  if (args.include_self != 0) EACH_LANE total[k] = LOAD(X, args.table, offset + lane_at[k].y);
#endif
  add_stretch(begin, end, args.levels);
  if (args.combine == MEAN) EACH_LANE total[k] = mean(total[k], end - begin + args.include_self);
#if VECTOR
  STORE4(X, args.table, offset + lane_at[0].y, vec4(total[0], total[1], total[2], total[3]));
#else
  EACH_LANE STORE(X, args.table, offset + lane_at[k].y, total[k]);
#endif
}

void reduce_window(uint begin) {
  const uint stop = begin + min(args.window, args.positions - begin);
  if (begin > 0) {
    const uint before = load_word(args.offsets, begin - 1);
    while (begin < stop && load_word(args.offsets, begin) == before) ++begin;
  }
  [[dont_unroll]] while (begin < stop) {
    const uint offset = load_word(args.offsets, begin);
    const uint end = end_of_run(begin, offset);
    if (offset != NOWHERE) reduce_run(begin, end, offset);
    begin = end;
  }
}

void run(uint group) {
  uint item = group * WORKGROUP_SIZE + THREAD;
  if (item >= args.threads) return;
  const uint first_lane = peel(item, args.threads_each);
  EACH_LANE {
    // A lane past the end repeats this thread's first, and so stores the same value.
    const uint wanted = VECTOR != 0 ? 4 * first_lane + k : first_lane + k * args.threads_each.value;
    lane[k] = wanted < args.lanes ? wanted : first_lane;
    lane_at[k] = walk(lane[k]).xy;
  }
  if (args.level != 0) {
    reduce_chunk(item);
  } else {
    reduce_window(item * args.window);
  }
}
