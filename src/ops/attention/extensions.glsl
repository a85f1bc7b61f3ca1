// What the matrix-core inner products need.

#if PRODUCT != 0
#include "ops/tile/fragments.glsl"
#if MATRIX_OPERATIONS
#extension GL_NV_cooperative_matrix2 : require
#endif
#endif
