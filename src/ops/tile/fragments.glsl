// Cooperative matrices of FRAGMENT_TYPE (f16 or bf16) and of FRAGMENT_M x FRAGMENT_N x FRAGMENT_K.
#ifndef KEEL_TILE_FRAGMENTS_GLSL
#define KEEL_TILE_FRAGMENTS_GLSL

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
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

#endif
