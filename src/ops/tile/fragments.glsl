// Cooperative matrices of FRAGMENT_TYPE (f16 or bf16) and of FRAGMENT_M x FRAGMENT_N x FRAGMENT_K.
#ifndef KEEL_TILE_FRAGMENTS_GLSL
#define KEEL_TILE_FRAGMENTS_GLSL

#extension GL_KHR_memory_scope_semantics : require

#if !EMULATES_SUBGROUPS
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_shader_subgroup_basic : require

#if IS_BFLOAT(FRAGMENT_TYPE)
#extension GL_EXT_bfloat16 : require
#define Half bfloat16_t
#else
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define Half float16_t
#endif

#define FragmentA coopmat<Half, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define FragmentB coopmat<Half, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define FragmentC coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor
#define TIMES(a, b) ((a) * (b))  // element by element
#endif

// Intel's driver keeps a second copy of sums that a matrix core writes in a loop, and moves them
// back. Adding takes as many instructions, and no copy.
#if FEW_REGISTERS
#define MULTIPLY_INTO(sums, a, b) sums += coopMatMulAdd(a, b, FragmentC(0.0))
#else
#define MULTIPLY_INTO(sums, a, b) sums = coopMatMulAdd(a, b, sums)
#endif

// Unlike subgroupBarrier(), this does not wait for stores to device memory.
void share_in_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared,
                 gl_SemanticsAcquireRelease);
}

// AMD's and Intel's GPUs load a factor whose neighbours in memory do not differ in k one element at
// a time, in every subgroup that needs it. So it is turned once, on its way to shared memory.
//
// This says which chunk of eight lines, among `chunks`, and which k a thread fetches for that.
// Neighbours take neighbouring k, and a subgroup takes 64 bytes from each.
uvec2 place_to_turn(uint index, uint chunks) {
  const uint DEPTH = SUBGROUP_SIZE / 4;
  return uvec2(index / DEPTH % chunks, index / (DEPTH * chunks) * DEPTH + index % DEPTH);
}

// Trades with the neighbour for a word from each of four lines, with the halves of an even k and
// the next. The thread of the odd k gets the last four lines.
uvec4 turn_halves(uvec4 chunk, uint k) {
  const bool odd = k % 2 != 0;
  const uvec2 traded = subgroupShuffleXor(odd ? chunk.xy : chunk.zw, 1);
  const uvec2 low = odd ? traded : chunk.xy;
  const uvec2 high = odd ? chunk.zw : traded;
  return uvec4(low & 0xffffu | high << 16, low >> 16 | high & 0xffff0000u).xzyw;
}

#endif
