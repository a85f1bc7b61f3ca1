// Loads of reals from memory that the kernel never writes. The driver may start them early.

#define DECLARE_UNALIASED(Name, Type, alignment)                             \
  layout(buffer_reference, scalar,                                           \
         buffer_reference_align = alignment) restrict readonly buffer Name { \
    Type value;                                                              \
  }

DECLARE_UNALIASED(UnaliasedBits16, uint16_t, 2);
DECLARE_UNALIASED(UnaliasedReal, float, 4);
DECLARE_UNALIASED(UnaliasedWords2, uvec2, 8);
DECLARE_UNALIASED(UnaliasedReals4, vec4, 16);

float unaliased_load_f32(Address base, uint i) {
  return UnaliasedReal(ADVANCE(f32, base, i)).value;
}
vec4 unaliased_load4_f32(Address base, uint i) {
  return UnaliasedReals4(ADVANCE(f32, base, i)).value;
}

#define DEFINE_UNALIASED_HALVES(X)                                          \
  float unaliased_load_##X(Address base, uint i) {                          \
    return decode_##X(uint(UnaliasedBits16(base + uint64_t(i) * 2).value)); \
  }                                                                         \
  vec4 unaliased_load4_##X(Address base, uint i) {                          \
    const uvec2 words = UnaliasedWords2(base + uint64_t(i) * 2).value;      \
    return vec4(unpack2_##X(words.x), unpack2_##X(words.y));                \
  }

DEFINE_UNALIASED_HALVES(f16)
DEFINE_UNALIASED_HALVES(bf16)
