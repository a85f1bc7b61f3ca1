// The element types that kernels read and write.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace keel {

// F64, U16, U32 and U64 are stored, copied and cast, but have no arithmetic.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64, U16, U32, U64 };

namespace detail {
struct DTypeRow {
  const char* name;
  int64_t size;
};
inline constexpr auto kDTypes = std::to_array<DTypeRow>({{"b8", 1},
                                                         {"u8", 1},
                                                         {"i8", 1},
                                                         {"i16", 2},
                                                         {"i32", 4},
                                                         {"i64", 8},
                                                         {"f16", 2},
                                                         {"bf16", 2},
                                                         {"f32", 4},
                                                         {"f64", 8},
                                                         {"u16", 2},
                                                         {"u32", 4},
                                                         {"u64", 8}});
}  // namespace detail

constexpr int64_t size_of(DType dtype) { return detail::kDTypes[static_cast<size_t>(dtype)].size; }

// The token that names the type in GLSL: see codegen/glsl/dtypes.glsl.
constexpr const char* name_of(DType dtype) {
  return detail::kDTypes[static_cast<size_t>(dtype)].name;
}

// True for the types that are computed in fp32.
constexpr bool is_real(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16 || dtype == DType::F32;
}

// An integer type of that many bytes (1, 2, 4 or 8), for kernels that only move bits.
constexpr DType bits_of_size(int64_t bytes) {
  switch (bytes) {
    case 1:
      return DType::U8;
    case 2:
      return DType::I16;
    case 4:
      return DType::I32;
    default:
      return DType::I64;
  }
}

}  // namespace keel
