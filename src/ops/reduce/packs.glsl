// Loads and stores of a pack: up to four elements, `stride` apart.
//
// With VECTOR, every pack is whole, dense and aligned. Both forms give the same values.
#ifndef KEEL_PACKS_GLSL
#define KEEL_PACKS_GLSL

#if VECTOR
#define LOAD_PACK(X, base, offset, stride, count) LOAD4(X, base, offset)
#define STORE_PACK(X, base, offset, count, values) STORE4(X, base, offset, values)
#else
// A short pack repeats its first element, which spares the loads a branch.
#define LOAD_PACK(X, base, offset, stride, count)                                          \
  VALUE4(X)(LOAD(X, base, offset), LOAD(X, base, (offset) + ((count) > 1 ? (stride) : 0)), \
            LOAD(X, base, (offset) + ((count) > 2 ? 2 * (stride) : 0)),                    \
            LOAD(X, base, (offset) + ((count) > 3 ? 3 * (stride) : 0)))
#define STORE_PACK(X, base, offset, count, values)                       \
  [[unroll]] for (uint item = 0; item < 4; ++item) {                     \
    if (item < (count)) STORE(X, base, (offset) + item, (values)[item]); \
  }
#endif

#endif
