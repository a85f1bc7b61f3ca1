// A pointwise operator as GLSL text.
#pragma once

#include <cstdint>

namespace keel::codegen {

// The inputs are named a to f. They are all `float` in `real`, and all `int` or all `int64_t` in
// `integer`, where the macro T names that type. A bool is the integer 0 or 1. An expression may
// also give a GLSL bool. Formulas are identified by address, so they are constants.
struct Formula {
  const char* name = nullptr;
  uint8_t arity = 0;
  const char* real = nullptr;     // null: no kernel for fp16, bf16 and fp32
  const char* integer = nullptr;  // null: no kernel for integers and bool
  const char* include = nullptr;  // a GLSL file below src/ that defines what they call
  bool predicate = false;         // the result is a bool, whatever it was computed in
};

inline constexpr uint8_t kMaxArity = 6;

// The identity, which is all that a copy, a cast or a fill needs.
inline constexpr Formula kCopy{.name = "copy", .arity = 1, .real = "a", .integer = "a"};

}  // namespace keel::codegen
