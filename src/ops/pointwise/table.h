// The table of pointwise operators.
#pragma once

#include <span>
#include <string_view>

#include "codegen/formula.h"

namespace keel::ops {

// Throws if there is no such row. This searches, so look a formula up once and keep it.
const codegen::Formula& formula(std::string_view name);

// The functions that compute in floating point whatever their inputs' types, and take no other
// arguments. Each row has the name of PyTorch's operator.
std::span<const codegen::Formula> real_functions();

}  // namespace keel::ops
