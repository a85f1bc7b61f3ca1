// A product as separate dot products, each shared by a team of threads.

#define OUT_WIDE 0
#include "ops/tile/output.glsl"

// Strides are those of the batch, the line (a row of A, a column of B) and k.
struct Args {
  Output result;
  Address a;
  Address b;
  uvec3 a_strides;
  uvec3 b_strides;
  uint dots;  // those of all splits
  Divisor n;
  Divisor m;
  Divisor batches;
  uint k;
  uint k_per_split;
  uint team;     // a power of two
  uint along_k;  // whether a team's threads are neighbours
};
#include "codegen/glsl/arguments.glsl"

#define Sum VALUE(IN)
#if IS_REAL(IN)
#define MULTIPLY_ADD(a, b, c) fma(a, b, c)
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

// Adds up `terms` products, starting at elements `a` and `b`.
Sum sum_share(uint a, uint b, uint terms) {
  const uint BLOCK = IS_SOFTWARE == 1 ? 1 : 8;
  const uint a_step = args.team * args.a_strides.z;
  const uint b_step = args.team * args.b_strides.z;
  Sum sum = Sum(0);
  // Several loads in flight at once hide their latency.
  for (; BLOCK > 1 && terms >= BLOCK; terms -= BLOCK) {
    Sum left[BLOCK];
    Sum right[BLOCK];
    [[unroll]] for (uint i = 0; i < BLOCK; ++i, a += a_step, b += b_step) {
      left[i] = LOAD(IN, args.a, a);
      right[i] = LOAD(IN, args.b, b);
    }
    [[unroll]] for (uint i = 0; i < BLOCK; ++i)
      sum = MULTIPLY_ADD(left[i], right[i], sum);
  }
  for (; terms > 0; --terms, a += a_step, b += b_step) {
    sum = MULTIPLY_ADD(LOAD(IN, args.a, a), LOAD(IN, args.b, b), sum);
  }
  return sum;
}

#if HAS_TEAMS
shared Sum shares[WORKGROUP_SIZE];

// Gives member 0 the team's total. Members are `spacing` threads apart.
Sum sum_team(Sum sum, uint member, uint spacing) {
  for (uint members = args.team / 2; members > 0; members /= 2) {
    if (member >= members && member < 2 * members) shares[THREAD] = sum;
    barrier();
    if (member < members) sum += shares[THREAD + members * spacing];
  }
  return sum;
}
#endif

void run(uint group) {
  const uint teams = WORKGROUP_SIZE / args.team;
  const uint member = args.along_k != 0 ? THREAD % args.team : THREAD / teams;
  const uint index = group * teams + (args.along_k != 0 ? THREAD / args.team : THREAD % teams);
  uint split = index;
  const uint n = peel(split, args.n);
  const uint m = peel(split, args.m);
  const uvec3 at = uvec3(split, m, n);
  const uint batch = peel(split, args.batches);

  const uint k = split * args.k_per_split;
  const uint depth = index < args.dots ? min(args.k_per_split, args.k - k) : 0;
  Sum sum = sum_share(offset_in(args.a_strides, uvec3(batch, m, k + member)),
                      offset_in(args.b_strides, uvec3(batch, n, k + member)),
                      depth > member ? ceil_div(depth - member, args.team) : 0);
#if HAS_TEAMS
  sum = sum_team(sum, member, args.along_k != 0 ? 1 : teams);
#endif
  if (member != 0 || index >= args.dots) return;
#if IS_REAL(IN)
  store_output(args.result, at, 1, vec4(sum));
#else
  STORE(OUT, args.result.target, offset_in(args.result.target_strides, at), sum);
#endif
}
