// Writes a Summary for each query: its log-sum-exp, and delta, the dot product of its result with
// that result's gradient. Each head is padded to whole tiles with queries whose weights are zero.

#include "ops/attention/problem.glsl"

struct Args {
  Strided result;
  Strided upstream;
  Address logsumexp;
  Address residual;
  Address logsumexp_upstream;
  Address summaries;
  Divisor groups_per_head;
  Divisor heads;
  uint queries;
  uint head_size;
  float logsumexp_factor;
};
#include "codegen/glsl/arguments.glsl"

#define QUERIES_PER_GROUP (WORKGROUP_SIZE / LANES)

shared float partials[WORKGROUP_SIZE];

Address row_of(Strided tensor, uint batch, uint head, uint query) {
  return ADVANCE(IN, tensor.data, offset_of(tensor, batch, head) + uint64_t(query) * tensor.row);
}

float partial_delta(uint flat_head, uint query) {
  uint batch = flat_head;
  const uint head = peel(batch, args.heads);
  const Address result = row_of(args.result, batch, head, query);
  const Address upstream = row_of(args.upstream, batch, head, query);
  vec4 sum = vec4(0.0);
  for (uint i = THREAD % LANES * 4; i < args.head_size; i += LANES * 4) {
    sum = fma(LOAD4(IN, result, i), LOAD4(IN, upstream, i), sum);
  }
  return (sum.x + sum.y) + (sum.z + sum.w);
}

void run(uint group) {
  uint flat_head = group;
  const uint query = peel(flat_head, args.groups_per_head) * QUERIES_PER_GROUP + THREAD / LANES;
  partials[THREAD] = query < args.queries ? partial_delta(flat_head, query) : 0.0;
  barrier();
  if (THREAD % LANES != 0) return;

  Summary summary = Summary(INF, 0.0, 0.0, 0.0);
  if (query < args.queries) {
    const uint64_t index = uint64_t(flat_head) * args.queries + query;
    summary.logsumexp = load_f32(ADVANCE(f32, args.logsumexp, index), 0) * args.logsumexp_factor;
    UNROLLED(lane, LANES) summary.delta += partials[THREAD + lane];
    if (args.logsumexp_upstream != 0) {
      summary.delta -= load_f32(ADVANCE(f32, args.logsumexp_upstream, index), 0);
    }
    if (args.residual != 0) summary.residual = load_f32(ADVANCE(f32, args.residual, index), 0);
  }
  store4_f32(args.summaries + (uint64_t(group) * QUERIES_PER_GROUP + THREAD / LANES) * 16, 0,
             vec4(summary.logsumexp, summary.delta, summary.residual, 0.0));
}
