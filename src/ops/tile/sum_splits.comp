// Adds up the partial products of a split along k. A thread takes four neighbours in a row.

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

void run(uint group) {
  uint row = group * WORKGROUP_SIZE + THREAD;
  if (row >= args.quads) return;
  const uint n = peel(row, args.quads_in_row) * 4;
  const uint count = args.n - n;
  const uint first = row * args.n + n;
  vec4 sums = vec4(0);
  uint split = 0;
  // Several loads in flight at once hide their latency.
  for (; split + 8 <= args.splits; split += 8) {
    vec4 parts[8];
    [[unroll]] for (uint i = 0; i < 8; ++i) {
      parts[i] = load_partial(first + (split + i) * args.split_stride, count);
    }
    [[unroll]] for (uint i = 0; i < 8; ++i)
      sums += parts[i];
  }
  for (; split < args.splits; ++split)
    sums += load_partial(first + split * args.split_stride, count);
  const uint m = peel(row, args.m);
  store_output(args.result, uvec3(row, m, n), count, sums);
}
