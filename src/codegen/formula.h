// A pointwise operator as GLSL text.
#pragma once

#include <cstdint>

#include "support/dtype.h"

namespace keel::codegen {

// The inputs are named a to f, and the macro T names their type: `float` in `real`, and `int` or
// `int64_t` in `integer`. A bool is the integer 0 or 1. An expression may also give a GLSL bool.
// A null text means no kernel for those types. Formulas are identified by address, so they are
// constants.
struct Formula {
  const char* name = nullptr;
  uint8_t arity = 0;
  const char* real = nullptr;     // fp16, bf16 and fp32
  const char* integer = nullptr;  // integers and bool
  const char* include = nullptr;  // a GLSL file below src/ that defines what those two call
  bool predicate = false;         // the result is a bool, whatever it was computed in
  const char* float64 = nullptr;
  const char* complex = nullptr;  // both complex types

  constexpr const char* text(DType compute) const {
    if (is_complex(compute)) return complex;
    if (compute == DType::F64) return float64;
    return is_real(compute) ? real : integer;
  }
};

inline constexpr uint8_t kMaxArity = 6;

// The identity, which is all that a copy, a cast or a fill needs.
inline constexpr Formula kCopy{
    .name = "copy", .arity = 1, .real = "a", .integer = "a", .float64 = "a", .complex = "a"};

}  // namespace keel::codegen
