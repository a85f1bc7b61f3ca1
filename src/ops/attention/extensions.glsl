// What the matrix-core inner product needs.

#if MATRIX_CORES
#include "ops/tile/fragments.glsl"
#if MATRIX_OPERATIONS
#extension GL_NV_cooperative_matrix2 : require
#endif
#endif
