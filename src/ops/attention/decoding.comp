// Attention for one query and a split of the keys, or with MERGES the sum of such splits.
//
// A team of TEAM threads, each with four of the head's elements, takes a share of the keys, and
// keeps its own running maximum and sum. ALIGNED changes no bit of the result.
#include "codegen/glsl/workgroup.glsl"
#include "ops/attention/problem.glsl"

struct Args {
  Strided query;
  Strided key;
  Strided value;
  Strided mask;
  Strided result;
  Address logsumexp;
  Address residual;
  Address partials;  // [row][split][TEAM + 1] quads: the sums, and then the peak and the total
  Divisor heads;
  Divisor queries;
  Divisor heads_per_key;
  uint head_size;
  uint value_size;
  uint keys;
  uint keys_per_split;
  uint splits;
  uint rows;
  uint causal;
  float scale;
};
#include "codegen/glsl/arguments.glsl"

DEFINE_ROW_REDUCTION(row_sum, vec4, ROW_ADD)

const uint TEAMS = WORKGROUP_SIZE / TEAM;
shared vec4 shares[WORKGROUP_SIZE];

uint row;  // counts through the batch, the heads and the queries
uint batch;
uint head;
uint query;

// The running maximum starts finite, so that a masked logit minus it is -inf and never NaN.
float peak = uintBitsToFloat(0xff7fffffu);
float total = 0.0;
vec4 sums = vec4(0);

void raise_peak(float higher) {
  const float decay = m_exp(peak - higher);
  total *= decay;
  sums *= decay;
  peak = higher;
}

uint64_t start_of(Strided tensor, uint own_head, uint line) {
  return offset_of(tensor, batch, own_head) + uint64_t(line) * tensor.row;
}

Address partials_of(uint split) {
  return args.partials + (uint64_t(row) * args.splits + split) * (TEAM + 1) * 16;
}

#if MERGES
void gather(uint split) {
  for (split = THREAD / TEAM; split < args.splits; split += TEAMS) {
    const vec4 part = load4_f32(partials_of(split), 4 * (THREAD % TEAM));
    const vec2 summary = load4_f32(partials_of(split), 4 * TEAM).xy;
    raise_peak(m_max(peak, summary.x));
    const float weight = m_exp(summary.x - peak);
    total = fma(summary.y, weight, total);
    sums = fma(part, vec4(weight), sums);
  }
}
#else
// This thread's four of a line's `size` elements, with zeros past the last.
vec4 load_quad(Strided tensor, uint own_head, uint line, uint size) {
  const Address start = ADVANCE(IN, tensor.data, start_of(tensor, own_head, line));
  const uvec4 columns = 4 * (THREAD % TEAM) + uvec4(0, 1, 2, 3);
  vec4 quad;
  if (ALIGNED != 0) {
    quad = LOAD4(IN, start, min(columns.x, size - 4));
  } else {
    UNROLLED(i, 4) {
      quad[i] =
          LOAD(IN, ADVANCE(IN, start, uint64_t(min(columns[i], size - 1)) * tensor.column), 0);
    }
  }
  return mix(vec4(0), quad, lessThan(ALIGNED != 0 ? columns.xxxx : columns, uvec4(size)));
}

float mask_at(uint key) {
#ifdef MASK
  const uint64_t at = start_of(args.mask, head, query) + uint64_t(key) * args.mask.column;
  return LOAD(MASK, ADVANCE(MASK, args.mask.data, at), 0);
#else
  return 0.0;
#endif
}

// A team has four keys and their values in flight at once.
void gather(uint split) {
  const uint key_head = quotient(head, args.heads_per_key);
  const uint begin = split * args.keys_per_split;
  const uint visible = args.causal != 0 ? min(args.keys, query + 1) : args.keys;
  const uint end = min(begin + args.keys_per_split, visible);
  const vec4 asked = load_quad(args.query, head, query, args.head_size);
  [[dont_unroll]] for (uint first = begin; first < end; first += 4 * TEAMS) {
    const uvec4 keys = first + THREAD / TEAM + TEAMS * uvec4(0, 1, 2, 3);
    vec4 values[4];
    vec4 scores, biases;
    UNROLLED(i, 4) {
      const uint key = min(keys[i], end - 1);
      const vec4 offered = load_quad(args.key, key_head, key, args.head_size);
      values[i] = load_quad(args.value, key_head, key, args.value_size);
      biases[i] = mask_at(key);
      scores[i] = fma(asked.w, offered.w,
                      fma(asked.z, offered.z, fma(asked.y, offered.y, asked.x * offered.x)));
    }
    const vec4 logits = mix(vec4(-INF), fma(row_sum(scores, TEAM), vec4(args.scale), biases),
                            lessThan(keys, uvec4(end)));
    raise_peak(m_max(m_max(m_max(logits.x, logits.y), m_max(logits.z, logits.w)), peak));
    UNROLLED(i, 4) {
      const float weight = m_exp(logits[i] - peak);
      total += weight;
      if (keys[i] < end) sums = fma(values[i], vec4(weight), sums);
    }
  }
}
#endif

// As forward.comp does, a row that is all masked gives zeros.
void finish() {
  const bool masked = total == 0.0;
  const Address start = ADVANCE(OUT, args.result.data, start_of(args.result, head, query));
  const float factor = masked ? 0.0 : m_div(1.0, total);
  UNROLLED(i, 4) {
    const uint column = 4 * THREAD + i;
    const Address at = ADVANCE(OUT, start, uint64_t(column) * args.result.column);
    if (column < args.value_size) STORE(OUT, at, 0, sums[i] * factor);
  }
  if (THREAD != 0) return;
  const float shift = masked ? 0.0 : peak;
  const float logarithm = masked ? 0.0 : m_log(total);
  const float logsumexp = shift + logarithm;
  store_f32(args.logsumexp, row, logsumexp);
  if (args.residual != 0) store_f32(args.residual, row, logarithm - (logsumexp - shift));
}

// Neighbouring workgroups are neighbouring heads, which may share their keys in the cache.
void run(uint group) {
  const uint split = group / args.rows;
  batch = row = group - split * args.rows;
  query = peel(batch, args.queries);
  head = peel(batch, args.heads);
  gather(split);

  raise_peak(workgroup_max(peak));
  total = workgroup_sum(THREAD % TEAM == 0 ? total : 0.0);
  shares[THREAD] = sums;
  barrier();
  if (THREAD >= TEAM) return;
  for (uint other = 1; other < TEAMS; ++other) sums += shares[other * TEAM + THREAD];
  if (MERGES != 0 || args.splits == 1) {
    finish();
  } else {
    store4_f32(partials_of(split), 4 * THREAD, sums);
    if (THREAD == 0) store4_f32(partials_of(split), 4 * TEAM, vec4(peak, total, 0, 0));
  }
}
