// Each thread takes four neighbouring elements of contiguous arrays: in one access if the arrays
// are aligned and all four exist, and otherwise one by one.

struct Quad {
  uint first;
  uint count;  // 0 past the end
  bool whole;
};

Quad locate_quad(uint group, uint elements, bool aligned) {
  const uint first = (group * WORKGROUP_SIZE + THREAD) * 4;
  const uint count = first < elements ? min(elements - first, 4u) : 0u;
  return Quad(first, count, aligned && count == 4);
}

// Defines load_NAME and store_NAME for arrays of type X. Missing elements repeat the last one.
#define DEFINE_QUAD_ACCESS(name, X)                                                              \
  vec4 load_##name(Address base, Quad quad) {                                                    \
    if (quad.whole) return LOAD4(X, base, quad.first);                                           \
    const uvec4 i = quad.first + min(uvec4(0, 1, 2, 3), quad.count - 1);                         \
    return vec4(LOAD(X, base, i.x), LOAD(X, base, i.y), LOAD(X, base, i.z), LOAD(X, base, i.w)); \
  }                                                                                              \
  void store_##name(Address base, Quad quad, vec4 values) {                                      \
    if (quad.whole) {                                                                            \
      STORE4(X, base, quad.first, values);                                                       \
    } else {                                                                                     \
      [[unroll]] for (uint k = 0; k < 4; ++k) {                                                  \
        if (k < quad.count) STORE(X, base, quad.first + k, values[k]);                           \
      }                                                                                          \
    }                                                                                            \
  }
