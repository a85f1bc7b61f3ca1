// What torch.keel.capture and CUDA graphs need from C++.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

void bind_capture(pybind11::module_& module);

}  // namespace keel::aten
