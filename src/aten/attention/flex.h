// flex_attention in the fused kernels.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds FlexKernels.
void bind_flex(pybind11::module_& module);

}  // namespace keel::aten
