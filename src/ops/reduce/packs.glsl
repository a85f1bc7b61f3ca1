// Loads and stores of a pack: up to four elements, `stride` apart.
//
// With VECTOR, every pack is whole, dense and aligned. Both forms give the same values.
#ifndef KEEL_PACKS_GLSL
#define KEEL_PACKS_GLSL

#include "codegen/glsl/hooks.glsl"

#if VECTOR
#define LOAD_PACK(X, base, offset, stride, count) LOAD4(X, base, offset)
#define STORE_PACK(X, base, offset, count, values) STORE4(X, base, offset, values)
#else
// A short pack repeats its first element, which spares the loads a branch.
#define LOAD_PACK(X, base, offset, stride, count)                                 \
  VALUE4(X)                                                                       \
  (LOAD(X, base, offset), LOAD(X, base, (offset) + ((count) > 1 ? (stride) : 0)), \
   LOAD(X, base, (offset) + ((count) > 2 ? 2 * (stride) : 0)),                    \
   LOAD(X, base, (offset) + ((count) > 3 ? 3 * (stride) : 0)))
#define STORE_ITEMS(PUT, X, base, offset, count, values)               \
  [[unroll]] for (uint item = 0; item < 4; ++item) {                   \
    if (item < (count)) PUT(X, base, (offset) + item, (values)[item]); \
  }
#define STORE_PACK(X, base, offset, count, values) \
  STORE_ITEMS(STORE, X, base, offset, count, values)
#endif

// The same through the hooks, which take offsets from the start of the tensor.
#if VECTOR
#define INPUT_PACK(X, base, offset, stride, count, first) INPUT4(X, base, offset, first)
#define OUTPUT_PACK(X, base, offset, count, values) OUTPUT4(X, base, offset, values)
#else
#define INPUT_ITEM(X, base, offset, stride, count, first, item) \
  INPUT(X, base, (offset) + ((count) > item ? item * (stride) : 0), (first) && (count) > item)
#define INPUT_PACK(X, base, offset, stride, count, first) \
  VALUE4(X)                                               \
  (INPUT_ITEM(X, base, offset, stride, count, first, 0),  \
   INPUT_ITEM(X, base, offset, stride, count, first, 1),  \
   INPUT_ITEM(X, base, offset, stride, count, first, 2),  \
   INPUT_ITEM(X, base, offset, stride, count, first, 3))
#define OUTPUT_PACK(X, base, offset, count, values) \
  STORE_ITEMS(OUTPUT, X, base, offset, count, values)
#endif

#endif
