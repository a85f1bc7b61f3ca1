// The facts behind the macros of dtypes.glsl. KIND is 0 for float, 1 for int and 2 for int64_t.

#define SIZE_b8 1
#define KIND_b8 1
#define VALUE_b8 int
#define VALUE4_b8 ivec4

#define SIZE_u8 1
#define KIND_u8 1
#define VALUE_u8 int
#define VALUE4_u8 ivec4

#define SIZE_i8 1
#define KIND_i8 1
#define VALUE_i8 int
#define VALUE4_i8 ivec4

#define SIZE_i16 2
#define KIND_i16 1
#define VALUE_i16 int
#define VALUE4_i16 ivec4

#define SIZE_u16 2
#define KIND_u16 1
#define VALUE_u16 int
#define VALUE4_u16 ivec4

#define SIZE_i32 4
#define KIND_i32 1
#define VALUE_i32 int
#define VALUE4_i32 ivec4

#define SIZE_u32 4
#define KIND_u32 2
#define VALUE_u32 int64_t
#define VALUE4_u32 i64vec4

#define SIZE_i64 8
#define KIND_i64 2
#define VALUE_i64 int64_t
#define VALUE4_i64 i64vec4

#define SIZE_u64 8
#define KIND_u64 2
#define VALUE_u64 int64_t
#define VALUE4_u64 i64vec4

#define SIZE_f64 8
#define KIND_f64 2
#define VALUE_f64 int64_t
#define VALUE4_f64 i64vec4

#define SIZE_f16 2
#define KIND_f16 0
#define VALUE_f16 float
#define VALUE4_f16 vec4

#define SIZE_bf16 2
#define KIND_bf16 0
#define VALUE_bf16 float
#define VALUE4_bf16 vec4

#define SIZE_f32 4
#define KIND_f32 0
#define VALUE_f32 float
#define VALUE4_f32 vec4
