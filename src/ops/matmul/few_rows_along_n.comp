// A few rows times a matrix whose rows are contiguous. A thread takes four columns, and each team
// of threads a slice of k.
#include "ops/matmul/few_rows.glsl"

shared vec4 shares[ROWS * WORKGROUP_SIZE];

vec4 load_quad(uint n, uint k) {
  const uint row = k * args.b_strides.z;
  if (B_WIDE != 0) return LOAD4(IN, args.b, start_of_column(min(n, args.n - 4)) + row);
  vec4 quad;
  EACH(j, 4) quad[j] = LOAD(IN, args.b, start_of_column(n + j) + row);
  return quad;
}

void run(uint group) {
  locate(group);
  const uint n = 4 * (group_in_row * args.team + member);
  vec4 sums[ROWS];
  EACH(m, ROWS) sums[m] = vec4(0);

  [[dont_unroll]] for (uint first = k_begin + team_index; first < k_end; first += AHEAD * teams()) {
    vec4 quads[AHEAD];
    EACH(i, AHEAD) quads[i] = load_quad(n, min(first + i * teams(), k_end - 1));
    EACH(i, AHEAD) {
      const uint k = first + i * teams();
      if (k >= k_end) quads[i] = vec4(0);
      EACH(m, ROWS) {
        const float value =
            LOAD(IN, args.a, start_of_row(m) + min(k, k_end - 1) * args.a_strides.z);
        sums[m] = fma(vec4(k < k_end ? value : 0.0), quads[i], sums[m]);
      }
    }
  }

  EACH(m, ROWS) shares[m * WORKGROUP_SIZE + THREAD] = sums[m];
  barrier();
  // Team m adds up row m.
  if (team_index >= args.m || n >= args.n) return;
  vec4 total = vec4(0);
  for (uint at = member; at < WORKGROUP_SIZE; at += args.team)
    total += shares[team_index * WORKGROUP_SIZE + at];
  store_output(args.result, uvec3(matrix, team_index, n), args.n - n, total);
}
