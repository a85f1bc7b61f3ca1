// One check of a driver, chosen by a define. Each thread that is satisfied stores its index plus
// one.

#if defined(HALF) || defined(BFLOAT)
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif
#ifdef HALF
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define Input float16_t
#endif
#ifdef BFLOAT
#extension GL_EXT_bfloat16 : require
#define Input bfloat16_t
#endif

struct Args {
  Address verdicts;
};
#include "codegen/glsl/arguments.glsl"

#if defined(ARITHMETIC)
float unknown(float value) { return uintBitsToFloat(floatBitsToUint(value) ^ opaque_zero); }

// Contracted, the first would be 2^-24. Reordered, the second would be 1.
bool is_right() {
  const float near_one = unknown(1.000244140625);
  const float large = unknown(33554432.0);
  return near_one * near_one - unknown(1.00048828125) == 0.0 &&
         (large + unknown(1.0)) - large == 0.0;
}
#elif defined(SUBGROUPS)
bool is_right() {
  const uint lane = gl_SubgroupInvocationID;
  const uint first = THREAD - lane;
  const float value = float(THREAD);
  uint wrong = uint(gl_SubgroupSize != SUBGROUP_SIZE);
  wrong += uint(subgroupAdd(value) != float((2 * first + SUBGROUP_SIZE - 1) * SUBGROUP_SIZE / 2));
  wrong += uint(subgroupMax(value) != float(first + SUBGROUP_SIZE - 1));
  wrong += uint(subgroupInclusiveAdd(1u) != lane + 1);
  wrong += uint(subgroupBallotBitCount(subgroupBallot(lane % 2 == 0)) != SUBGROUP_SIZE / 2);
  for (uint mask = 1; mask < SUBGROUP_SIZE; mask *= 2) {
    wrong += uint(subgroupShuffleXor(value, mask) != float(THREAD ^ mask));
  }
  return wrong == 0;
}
#else
shared Input left[M * K];
shared Input right[K * N];
shared float product[M * N];

float small_integer(uint i, uint period) { return float(i % period) - 3.0; }

bool is_right() {
  for (uint i = THREAD; i < M * K; i += WORKGROUP_SIZE) left[i] = Input(small_integer(i, 7));
  for (uint i = THREAD; i < K * N; i += WORKGROUP_SIZE) right[i] = Input(small_integer(i, 11));
  barrier();
  if (gl_SubgroupID == 0) {
    coopmat<Input, gl_ScopeSubgroup, M, K, gl_MatrixUseA> a;
    coopmat<Input, gl_ScopeSubgroup, K, N, gl_MatrixUseB> b;
    coopMatLoad(a, left, 0, K, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, right, 0, N, gl_CooperativeMatrixLayoutRowMajor);
    coopMatStore(
        coopMatMulAdd(a, b, coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(0.0)),
        product, 0, N, gl_CooperativeMatrixLayoutRowMajor);
  }
  barrier();
  bool matches = true;
  for (uint i = THREAD; i < M * N; i += WORKGROUP_SIZE) {
    float sum = 0.0;
    for (uint k = 0; k < K; ++k) {
      sum += small_integer(i / N * K + k, 7) * small_integer(k * N + i % N, 11);
    }
    matches = matches && product[i] == sum;
  }
  return matches;
}
#endif

void run(uint group) {
  if (is_right()) store_i32(args.verdicts, THREAD, int(THREAD) + 1);
}
