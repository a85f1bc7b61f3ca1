// An input of a pointwise operator.
#pragma once

#include <cstdint>
#include <variant>

#include "memory/view.h"

namespace keel::runtime {

struct ComplexNumber {
  double real = 0;
  double imaginary = 0;
};

// A view with the output's sizes, or a number. A number is an argument, never part of the kernel.
// It reaches the formula as a float, or wrapped to the integer type that is computed in.
using Operand = std::variant<double, int64_t, View, ComplexNumber>;

}  // namespace keel::runtime
