// The kernels that users write.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds UserKernel.
void bind_shaders(pybind11::module_& module);

}  // namespace keel::aten
