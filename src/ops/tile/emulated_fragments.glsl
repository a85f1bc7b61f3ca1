// For tests: cooperative matrices of any shape over emulated subgroups, on the array `tiles`.
//
// A factor is only its place in shared memory, so it must be multiplied before that is rewritten.
// A lane holds the sums whose index, in row-major order, leaves its own as the remainder.

#define FragmentA uvec3  // the first chunk, the pitch and the layout
#define FragmentB uvec3
#define FragmentC mat2x4
#define ROW_MAJOR 0u
#define COLUMN_MAJOR 1u
#define TIMES matrixCompMult

#define EACH_OWN_SUM [[unroll]] for (uint e = 0; e < FRAGMENT_M * FRAGMENT_N / SUBGROUP_SIZE; ++e)
#define SUM_ROW ((e * SUBGROUP_SIZE + gl_SubgroupInvocationID) / FRAGMENT_N)
#define SUM_COLUMN (gl_SubgroupInvocationID % FRAGMENT_N)
#define SUM_IN_TILES tiles[first + SUM_ROW * pitch + SUM_COLUMN / 4][SUM_COLUMN % 4]

float factor_at(uvec3 factor, uint row, uint column) {
  const uvec2 at = factor.z == ROW_MAJOR ? uvec2(row, column) : uvec2(column, row);
  const uint word = tiles[factor.x + at.x * factor.y + at.y / 8][at.y % 8 / 2];
  return PASTE(decode_, FRAGMENT_TYPE)(word >> at.y % 2 * 16 & 0xffffu);
}

void load_fragment(out uvec3 factor, uint first, uint pitch, uint order) {
  factor = uvec3(first, pitch, order);
}

void load_fragment(out FragmentC sums, uint first, uint pitch, uint order) {
  sums = FragmentC(0.0);
  EACH_OWN_SUM sums[e / 4][e % 4] = uintBitsToFloat(SUM_IN_TILES);
}

void store_fragment(FragmentC sums, uint first, uint pitch) {
  EACH_OWN_SUM SUM_IN_TILES = floatBitsToUint(sums[e / 4][e % 4]);
}

FragmentC multiply_fragments(FragmentA a, FragmentB b, FragmentC sums) {
  [[dont_unroll]] for (uint k = 0; k < FRAGMENT_K; ++k) {
    const float right = factor_at(b, k, SUM_COLUMN);
    EACH_OWN_SUM sums[e / 4][e % 4] += factor_at(a, SUM_ROW, k) * right;
  }
  return sums;
}

#define coopMatLoad(fragment, array, first, pitch, order) \
  load_fragment(fragment, first, pitch, order)
#define coopMatStore(fragment, array, first, pitch, order) store_fragment(fragment, first, pitch)
#define coopMatMulAdd multiply_fragments
