// Loads, stores and conversions for every element type.
//
// X stands for a type's token: b8 (bool), u8, i8, i16, i32, i64, f16, bf16, f32, f64, u16, u32
// or u64. Its value type is float for f16, bf16 and f32; int64_t for
// i64, u32, u64 and the bits of f64; and int for the rest. numbers/ has complex and float8 types.
//
//   VALUE(X), VALUE4(X)         the value type, and its vector of four
//   SIZE(X), IS_REAL(X), IS_WIDE(X), IS_BFLOAT(X)   constants that work in #if; wide means int64_t
//   LOAD(X, base, i)            element i, as a VALUE(X)
//   STORE(X, base, i, value)    converts `value` to VALUE(X) as GLSL does, then rounds or wraps
//   LOAD4, STORE4               elements i to i + 3, whose address is a multiple of 4 * SIZE(X)
//   ADVANCE(X, base, i)         the address of element i
//   ROUND(X, value)             what storing and loading a VALUE(X) would give
//   load_words4(address)        16 aligned bytes as a uvec4; likewise store_words4 and words2
//   unpack2_f16(word)           two halves as a vec2; likewise pack2_f16, and both for bf16

#define VALUE(X) PASTE(VALUE_, X)
#define VALUE4(X) PASTE(VALUE4_, X)
#define SIZE(X) X(SIZE_FACT)
#define IS_REAL(X) (X(KIND_FACT) == 0)
#define IS_WIDE(X) (X(KIND_FACT) == 2)
#define IS_BFLOAT(X) X(BFLOAT_FACT)
#define ADVANCE(X, base, i) ((base) + uint64_t(i) * SIZE(X))
#define LOAD(X, base, i) PASTE(load_, X)(base, i)
#define STORE(X, base, i, value) PASTE(store_, X)(base, i, VALUE(X)(value))
#define LOAD4(X, base, i) PASTE(load4_, X)(base, i)
#define STORE4(X, base, i, value) PASTE(store4_, X)(base, i, VALUE4(X)(value))
#define ROUND(X, value) PASTE(round_, X)(value)

#include "codegen/glsl/dtype_table.glsl"
#include "codegen/glsl/halves.glsl"

// Addresses are added up in 64 bits: a driver may compute an array's byte offset in 32.
#define DECLARE_REFERENCE(Name, Type, alignment) \
  layout(buffer_reference, scalar, buffer_reference_align = alignment) buffer Name { Type value; }

DECLARE_REFERENCE(Bits8, uint8_t, 1);
DECLARE_REFERENCE(Bits16, uint16_t, 2);
DECLARE_REFERENCE(Bits32, uint, 4);
DECLARE_REFERENCE(Bits64, int64_t, 8);
DECLARE_REFERENCE(Words2, uvec2, 8);
DECLARE_REFERENCE(Words4, uvec4, 16);

uvec2 load_words2(Address address) { return Words2(address).value; }
uvec4 load_words4(Address address) { return Words4(address).value; }
void store_words2(Address address, uvec2 words) { Words2(address).value = words; }
void store_words4(Address address, uvec4 words) { Words4(address).value = words; }

// Each type gives decode_X and encode_X between its value and its bits, held in a uint. Decoding
// ignores higher bits, and encoding leaves none.
int decode_b8(uint bits) { return int((bits & 0xffu) != 0); }
int decode_u8(uint bits) { return int(bits & 0xffu); }
int decode_i8(uint bits) { return int(bits << 24) >> 24; }
int decode_i16(uint bits) { return int(bits << 16) >> 16; }
int decode_u16(uint bits) { return int(bits & 0xffffu); }
int decode_i32(uint bits) { return int(bits); }
int64_t decode_u32(uint bits) { return int64_t(uint64_t(bits)); }
float decode_f32(uint bits) { return uintBitsToFloat(bits); }
uint encode_b8(int value) { return uint(value != 0); }
uint encode_u8(int value) { return uint(value) & 0xffu; }
uint encode_i8(int value) { return uint(value) & 0xffu; }
uint encode_i16(int value) { return uint(value) & 0xffffu; }
uint encode_u16(int value) { return uint(value) & 0xffffu; }
uint encode_i32(int value) { return uint(value); }
uint encode_u32(int64_t value) { return uint(value); }
uint encode_f32(float value) { return floatBitsToUint(value); }

uint load_bits1(Address at) { return uint(Bits8(at).value); }
uint load_bits2(Address at) { return uint(Bits16(at).value); }
uint load_bits4(Address at) { return Bits32(at).value; }
void store_bits1(Address at, uint bits) { Bits8(at).value = uint8_t(bits); }
void store_bits2(Address at, uint bits) { Bits16(at).value = uint16_t(bits); }
void store_bits4(Address at, uint bits) { Bits32(at).value = bits; }

uvec4 load4_bits1(Address at) { return uvec4(Bits32(at).value) >> uvec4(0, 8, 16, 24); }
uvec4 load4_bits2(Address at) { return load_words2(at).xxyy >> uvec4(0, 16, 0, 16); }
uvec4 load4_bits4(Address at) { return load_words4(at); }
void store4_bits1(Address at, uvec4 b) { store_bits4(at, b.x | b.y << 8 | b.z << 16 | b.w << 24); }
void store4_bits2(Address at, uvec4 b) { store_words2(at, b.xz | b.yw << 16); }
void store4_bits4(Address at, uvec4 b) { store_words4(at, b); }

#define DEFINE_SCALAR_ACCESS(X, size, Value)                             \
  Value round_##X(Value value) { return decode_##X(encode_##X(value)); } \
  Value load_##X(Address base, uint i) {                                 \
    return decode_##X(load_bits##size(base + uint64_t(i) * size));       \
  }                                                                      \
  void store_##X(Address base, uint i, Value value) {                    \
    store_bits##size(base + uint64_t(i) * size, encode_##X(value));      \
  }

#define DEFINE_VECTOR_ACCESS(X, size, Value4)                                                     \
  Value4 load4_##X(Address base, uint i) {                                                        \
    const uvec4 b = load4_bits##size(base + uint64_t(i) * size);                                  \
    return Value4(decode_##X(b.x), decode_##X(b.y), decode_##X(b.z), decode_##X(b.w));            \
  }                                                                                               \
  void store4_##X(Address base, uint i, Value4 v) {                                               \
    store4_bits##size(base + uint64_t(i) * size,                                                  \
                      uvec4(encode_##X(v.x), encode_##X(v.y), encode_##X(v.z), encode_##X(v.w))); \
  }

#define DEFINE_ACCESS(X, size, Value, Value4) \
  DEFINE_SCALAR_ACCESS(X, size, Value)        \
  DEFINE_VECTOR_ACCESS(X, size, Value4)

DEFINE_ACCESS(b8, 1, int, ivec4)
DEFINE_ACCESS(u8, 1, int, ivec4)
DEFINE_ACCESS(i8, 1, int, ivec4)
DEFINE_ACCESS(i16, 2, int, ivec4)
DEFINE_ACCESS(u16, 2, int, ivec4)
DEFINE_SCALAR_ACCESS(f16, 2, float)
DEFINE_ACCESS(bf16, 2, float, vec4)
DEFINE_ACCESS(i32, 4, int, ivec4)
DEFINE_ACCESS(u32, 4, int64_t, i64vec4)
DEFINE_ACCESS(f32, 4, float, vec4)

// fp16 converts two at a time.
vec4 load4_f16(Address base, uint i) {
  const uvec2 words = load_words2(ADVANCE(f16, base, i));
  return vec4(unpack2_f16(words.x), unpack2_f16(words.y));
}
void store4_f16(Address base, uint i, vec4 values) {
  store_words2(ADVANCE(f16, base, i), uvec2(pack2_f16(values.xy), pack2_f16(values.zw)));
}

#define DEFINE_WIDE_ACCESS(X)                                                             \
  int64_t round_##X(int64_t value) { return value; }                                      \
  int64_t load_##X(Address base, uint i) { return Bits64(base + uint64_t(i) * 8).value; } \
  void store_##X(Address base, uint i, int64_t value) {                                   \
    Bits64(base + uint64_t(i) * 8).value = value;                                         \
  }                                                                                       \
  i64vec4 load4_##X(Address base, uint i) {                                               \
    return i64vec4(load_##X(base, i), load_##X(base, i + 1), load_##X(base, i + 2),       \
                   load_##X(base, i + 3));                                                \
  }                                                                                       \
  void store4_##X(Address base, uint i, i64vec4 value) {                                  \
    [[unroll]] for (uint k = 0; k < 4; ++k)                                               \
      store_##X(base, i + k, value[k]);                                                   \
  }

DEFINE_WIDE_ACCESS(i64)
DEFINE_WIDE_ACCESS(u64)
DEFINE_WIDE_ACCESS(f64)
