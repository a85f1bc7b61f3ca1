// Finds the nearest of a table's rising values.

#include "codegen/glsl/math.glsl"

// What brings a block whose largest magnitude is `scale` into [-1, 1].
float inverse_of_scale(float scale) { return m_div(1.0, m_max(scale, M_SMALLEST_NORMAL)); }

// Sets `place`, where middles[i] lies halfway between the values i and i + 1. A tie goes down.
#define FIND_NEAREST(place, middles, size, value)                  \
  {                                                                \
    place = 0;                                                     \
    [[unroll]] for (uint span = (size) / 2; span > 0; span /= 2) { \
      if ((value) > middles[place + span - 1]) place += span;      \
    }                                                              \
  }
