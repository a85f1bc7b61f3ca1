// Adds up the partial products of a split along k. A team of TEAM threads takes four neighbours
// in a row.

#include "ops/tile/output.glsl"

struct Args {
  Output result;
  Address partials;
  uint splits;
  uint split_stride;
  uint quads;
  uint n;
  Divisor quads_in_row;
  Divisor m;
};
#include "codegen/glsl/arguments.glsl"

vec4 load_partial(uint index, uint count) {
#if OUT_WIDE
  return LOAD4(f32, args.partials, index);
#else
  vec4 values;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    values[i] = LOAD(f32, args.partials, index + min(i, count - 1));
  }
  return values;
#endif
}

vec4 sum_share(uint first, uint count, uint split) {
  vec4 sums = vec4(0);
  // Several loads in flight at once hide their latency.
  for (; split < args.splits; split += 4 * TEAM) {
    vec4 parts[4];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint part = split + i * TEAM;
      parts[i] = vec4(0);
      if (part < args.splits) parts[i] = load_partial(first + part * args.split_stride, count);
    }
    sums += (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
  return sums;
}

const uint TEAMS = WORKGROUP_SIZE / TEAM;
shared vec4 shares[WORKGROUP_SIZE];

void run(uint group) {
  const uint quad = group * TEAMS + THREAD % TEAMS;
  uint row = min(quad, args.quads - 1);
  const uint n = peel(row, args.quads_in_row) * 4;
  vec4 sums = sum_share(row * args.n + n, args.n - n, THREAD / TEAMS);
#if TEAM > 1
  shares[THREAD] = sums;
  barrier();
  if (THREAD >= TEAMS) return;
  [[unroll]] for (uint i = 1; i < TEAM; ++i)
    sums += shares[i * TEAMS + THREAD];
#endif
  const uint m = peel(row, args.m);
  if (quad < args.quads) store_output(args.result, uvec3(row, m, n), args.n - n, sums);
}
