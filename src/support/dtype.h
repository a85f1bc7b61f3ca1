// The element types that kernels read and write.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace keel {

// Every kernel family knows the types up to F32. The others are known to pointwise programs, and to
// the kernels that say so.
enum class DType : uint8_t {
  Bool,
  U8,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
  U16,
  U32,
  U64,
  C64,
  C128,
  E4M3,  // the float8 types, by their bits of exponent and mantissa
  E5M2,
  E4M3UZ,  // these two have no negative zero
  E5M2UZ,
  E8M0,
};

namespace detail {
struct DTypeRow {
  const char* name;
  int64_t size;
};
inline constexpr auto kDTypes = std::to_array<DTypeRow>({
    {"b8", 1},    {"u8", 1},   {"i8", 1},   {"i16", 2},    {"i32", 4},    {"i64", 8},  {"f16", 2},
    {"bf16", 2},  {"f32", 4},  {"f64", 8},  {"u16", 2},    {"u32", 4},    {"u64", 8},  {"c64", 8},
    {"c128", 16}, {"e4m3", 1}, {"e5m2", 1}, {"e4m3uz", 1}, {"e5m2uz", 1}, {"e8m0", 1},
});
}  // namespace detail

constexpr int64_t size_of(DType dtype) { return detail::kDTypes[static_cast<size_t>(dtype)].size; }

// The token that names the type in GLSL: see codegen/glsl/dtypes.glsl.
constexpr const char* name_of(DType dtype) {
  return detail::kDTypes[static_cast<size_t>(dtype)].name;
}

constexpr bool is_float8(DType dtype) { return dtype >= DType::E4M3; }

// True for the types whose values are held in fp32.
constexpr bool is_real(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16 || dtype == DType::F32 || is_float8(dtype);
}

constexpr bool is_complex(DType dtype) { return dtype == DType::C64 || dtype == DType::C128; }

// The type of each half of a complex number. Any other type is its own.
constexpr DType part_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::C64 ? DType::F32 : DType::F64;
}

// A type of that many bytes whose loads and stores keep every bit, for kernels that only move them.
constexpr DType bits_of_size(int64_t bytes) {
  switch (bytes) {
    case 1:
      return DType::U8;
    case 2:
      return DType::I16;
    case 4:
      return DType::I32;
    case 16:
      return DType::C128;
    default:
      return DType::I64;
  }
}

}  // namespace keel
