// The twin of Walk in walk.h.
#ifndef KEEL_WALK_GLSL
#define KEEL_WALK_GLSL

struct Axis {
  Divisor size;
  uvec4 strides;
};

struct Walk {
  uint rank;
  Axis axes[WALK_CAPACITY];  // innermost first
};

// Defines `uvec4 walk(uint i)`, the four offsets of element i of `args.walk`. It is a macro because
// `args` is declared later, and passing the array to a function would copy it.
#define DEFINE_WALK                                                      \
  uvec4 walk(uint i) {                                                   \
    uvec4 at = uvec4(0);                                                 \
    [[unroll]] for (uint d = 0; d < WALK_CAPACITY; ++d) {                \
      if (d >= args.walk.rank) break;                                    \
      at += peel(i, args.walk.axes[d].size) * args.walk.axes[d].strides; \
    }                                                                    \
    return at;                                                           \
  }

#endif
