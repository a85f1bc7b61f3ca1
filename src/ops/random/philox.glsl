// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).
#ifndef KEEL_PHILOX_GLSL
#define KEEL_PHILOX_GLSL

// Four random words. `seed` is the key. `offset`, which an operator reserves from the generator,
// and `element`, which it chooses, are the two halves of the counter: every pair is independent.
uvec4 philox(uint64_t seed, uint64_t offset, uint64_t element) {
  uvec2 key = uvec2(uint(seed), uint(seed >> 32));
  uvec4 state = uvec4(uint(offset), uint(offset >> 32), uint(element), uint(element >> 32));
  [[unroll]] for (uint pass = 0; pass < 10; ++pass) {
    uvec2 high, low;
    umulExtended(uvec2(0xd2511f53u, 0xcd9e8d57u), state.xz, high, low);
    state = uvec4(high.y ^ state.y ^ key.x, low.y, high.x ^ state.w ^ key.y, low.x);
    key += uvec2(0x9e3779b9u, 0xbb67ae85u);
  }
  return state;
}

// A multiple of 2^-24 in [0, 1).
float unit_uniform(uint word) { return float(word >> 8) * 5.9604644775390625e-8; }
vec4 unit_uniform(uvec4 words) { return vec4(words >> 8) * 5.9604644775390625e-8; }

// Strictly between 0 and 1, and as fine as 2^-33 near 0, so that a logarithm has a long tail.
float open_uniform(uint word) {
  return min((float(word) + 0.5) * 2.3283064365386962890625e-10, 0.99999994);
}

#endif
