// Reductions across the threads of a workgroup.
//
// A row is `width` consecutive THREADs, starting at a multiple of `width`. The width is a power of
// two that divides WORKGROUP_SIZE, and the same for the whole workgroup. Every thread of the
// workgroup must make each call, as with barrier(), and all threads of a row get the same bits.
//
//   row_sum(value, width)         for float and vec2
//   row_max(value, width)         NaN wins
//   workgroup_sum(value), workgroup_max(value)
//   DEFINE_ROW_REDUCTION(name, Type, combine)   defines `Type name(Type value, uint width)` for a
//                                 32-bit scalar or vector, and a commutative combine(a, b)
#ifndef KEEL_WORKGROUP_GLSL
#define KEEL_WORKGROUP_GLSL

#include "codegen/glsl/math.glsl"

#if HAS_SUBGROUPS
#define DEFINE_ROW_REDUCTION(name, Type, combine)                                                  \
  shared Type name##_##Type[(WORKGROUP_SIZE + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE];                 \
  Type name(Type value, uint width) {                                                              \
    [[unroll]] for (uint span = 1; span < SUBGROUP_SIZE; span *= 2) {                              \
      if (span < width) value = combine(value, subgroupShuffleXor(value, span));                   \
    }                                                                                              \
    if (WORKGROUP_SIZE <= SUBGROUP_SIZE || width <= SUBGROUP_SIZE) return value;                   \
    const uint parts = width / SUBGROUP_SIZE;                                                      \
    const uint first = gl_SubgroupID & ~(parts - 1);                                               \
    if (gl_SubgroupInvocationID == 0) name##_##Type[gl_SubgroupID] = value;                        \
    barrier();                                                                                     \
    value = name##_##Type[first];                                                                  \
    for (uint part = 1; part < parts; ++part) value = combine(value, name##_##Type[first + part]); \
    barrier();                                                                                     \
    return value;                                                                                  \
  }
#else
#define DEFINE_ROW_REDUCTION(name, Type, combine)             \
  shared Type name##_##Type[WORKGROUP_SIZE];                  \
  Type name(Type value, uint width) {                         \
    if (width == 1) return value;                             \
    const uint lane = THREAD & (width - 1);                   \
    name##_##Type[THREAD] = value;                            \
    barrier();                                                \
    for (uint span = width / 2; span > 0; span /= 2) {        \
      if (lane < span) {                                      \
        value = combine(value, name##_##Type[THREAD + span]); \
        name##_##Type[THREAD] = value;                        \
      }                                                       \
      barrier();                                              \
    }                                                         \
    value = name##_##Type[THREAD - lane];                     \
    barrier();                                                \
    return value;                                             \
  }
#endif

#define ROW_ADD(a, b) ((a) + (b))

DEFINE_ROW_REDUCTION(row_sum, float, ROW_ADD)
DEFINE_ROW_REDUCTION(row_sum, vec2, ROW_ADD)
DEFINE_ROW_REDUCTION(row_max, float, m_max)

#define workgroup_sum(value) row_sum(value, WORKGROUP_SIZE)
#define workgroup_max(value) row_max(value, WORKGROUP_SIZE)

#endif
