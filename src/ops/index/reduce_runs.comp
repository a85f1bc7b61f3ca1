// Combines the values of each run of equal offsets into the table.
//
// The thread at the head of a run walks it. So that a long run does not make it slow, earlier
// passes have combined every aligned chunk of 32, 32^2, ... positions that lies inside one run.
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

void add_values(uint item, uint stop) {
  for (; stop - item >= UNROLL; item += UNROLL) {
    Value loaded[UNROLL][LANES];
    [[unroll]] for (uint j = 0; j < UNROLL; ++j) {
      const uint row = value_row(item + j);
      EACH_LANE loaded[j][k] = LOAD(X, args.values, row + lane_at[k].x);
    }
    [[unroll]] for (uint j = 0; j < UNROLL; ++j) {
      EACH_LANE total[k] = combined(total[k], loaded[j][k]);
    }
  }
  for (; item < stop; ++item) {
    const uint row = value_row(item);
    EACH_LANE total[k] = combined(total[k], LOAD(X, args.values, row + lane_at[k].x));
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

void run(uint group) {
  uint item = group * WORKGROUP_SIZE + THREAD;
  if (item >= args.threads) return;
  const uint first_lane = peel(item, args.threads_each);
  const bool last_pass = args.level == 0;
  const uint begin = item << (args.level * CHUNK_BITS);
  const uint offset = load_word(args.offsets, begin);
  if (offset == NOWHERE) return;
  uint end = (item + 1) << (args.level * CHUNK_BITS);
  if (last_pass) {
    if (begin > 0 && load_word(args.offsets, begin - 1) == offset) return;
    end = end_of_run(begin, offset);
  } else if (load_word(args.offsets, end - 1) != offset) {
    return;
  }

  batch_start = quotient(begin, args.batch_length) * args.batch_length.value;
  EACH_LANE {
    // A lane past the end repeats this thread's first, and so stores the same value.
    const uint wanted = first_lane + k * args.threads_each.value;
    lane[k] = wanted < args.lanes ? wanted : first_lane;
    lane_at[k] = walk(lane[k]).xy;
    total[k] = identity();
    if (last_pass && args.include_self != 0) total[k] = LOAD(X, args.table, offset + lane_at[k].y);
  }
  add_range(begin, end, last_pass ? args.levels : args.level - 1);

  if (last_pass) {
    if (args.combine == MEAN) EACH_LANE total[k] = mean(total[k], end - begin + args.include_self);
    EACH_LANE STORE(X, args.table, offset + lane_at[k].y, total[k]);
  } else {
    const uint row = (first_chunk_of(args.level) + item) * args.lanes;
    EACH_LANE STORE(PARTIAL, args.partials, row + lane[k], total[k]);
  }
}
