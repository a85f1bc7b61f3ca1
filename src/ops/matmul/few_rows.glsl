// What the products of at most ROWS rows share. Each thread has AHEAD loads of B in flight. Loads
// past an end repeat an earlier element, so that none waits for a branch. A_WIDE and B_WIDE say
// that a factor is aligned, and change no bit of the result.

#define OUT_WIDE 0
#include "ops/tile/output.glsl"

// Strides are those of the batch, the line (a row of A, a column of B) and k.
struct Args {
  Output result;
  Address a;
  Address b;
  uvec3 a_strides;
  uvec3 b_strides;
  uint m;
  uint n;
  uint k;
  uint k_per_split;
  uint team;  // a power of two
  uint groups_in_row;
  uint batches;
};
#include "codegen/glsl/arguments.glsl"

#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); ++i)

uint group_in_row;
uint matrix;  // split * batches + batch
uint batch;
uint k_begin;
uint k_end;
uint member;      // of its team
uint team_index;  // in the workgroup

void locate(uint group) {
  matrix = group / args.groups_in_row;
  group_in_row = group - matrix * args.groups_in_row;
  const uint split = matrix / args.batches;
  batch = matrix - split * args.batches;
  k_begin = split * args.k_per_split;
  k_end = k_begin + min(args.k_per_split, args.k - k_begin);
  member = THREAD & (args.team - 1);
  team_index = THREAD >> findLSB(args.team);
}

uint teams() { return WORKGROUP_SIZE >> findLSB(args.team); }
uint start_of_row(uint m) { return offset_in(args.a_strides, uvec3(batch, min(m, args.m - 1), 0)); }
uint start_of_column(uint n) {
  return offset_in(args.b_strides, uvec3(batch, min(n, args.n - 1), 0));
}
