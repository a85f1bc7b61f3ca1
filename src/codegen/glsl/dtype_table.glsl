// The facts behind the macros of dtypes.glsl. A type's token is a macro that hands over its facts,
// because glslang cannot paste tokens in #if. A kind is 0 for float, 1 for int, 2 for int64_t and
// 3 for a complex number.

#define SIZE_FACT(size, kind, bfloat) size
#define KIND_FACT(size, kind, bfloat) kind
#define BFLOAT_FACT(size, kind, bfloat) bfloat

#define b8(fact) fact(1, 1, 0)
#define VALUE_b8 int
#define VALUE4_b8 ivec4

#define u8(fact) fact(1, 1, 0)
#define VALUE_u8 int
#define VALUE4_u8 ivec4

#define i8(fact) fact(1, 1, 0)
#define VALUE_i8 int
#define VALUE4_i8 ivec4

#define i16(fact) fact(2, 1, 0)
#define VALUE_i16 int
#define VALUE4_i16 ivec4

#define u16(fact) fact(2, 1, 0)
#define VALUE_u16 int
#define VALUE4_u16 ivec4

#define i32(fact) fact(4, 1, 0)
#define VALUE_i32 int
#define VALUE4_i32 ivec4

#define u32(fact) fact(4, 2, 0)
#define VALUE_u32 int64_t
#define VALUE4_u32 i64vec4

#define i64(fact) fact(8, 2, 0)
#define VALUE_i64 int64_t
#define VALUE4_i64 i64vec4

#define u64(fact) fact(8, 2, 0)
#define VALUE_u64 int64_t
#define VALUE4_u64 i64vec4

#define f64(fact) fact(8, 2, 0)
#define VALUE_f64 int64_t
#define VALUE4_f64 i64vec4

#define f16(fact) fact(2, 0, 0)
#define VALUE_f16 float
#define VALUE4_f16 vec4

#define bf16(fact) fact(2, 0, 1)
#define VALUE_bf16 float
#define VALUE4_bf16 vec4

#define f32(fact) fact(4, 0, 0)
#define VALUE_f32 float
#define VALUE4_f32 vec4

// The files in numbers/ have the rest of these two.
#define c64(fact) fact(8, 3, 0)
#define c128(fact) fact(16, 3, 0)
