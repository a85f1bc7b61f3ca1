// The texts of pointwise operators for float64 and for complex numbers.
#pragma once

#include "codegen/formula.h"

namespace keel::ops {

// A row of the table, with those of its texts that there are.
codegen::Formula with_number_forms(codegen::Formula formula);

}  // namespace keel::ops
