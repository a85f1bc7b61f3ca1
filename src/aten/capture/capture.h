// What torch.keel.capture needs from C++.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

void bind_capture(pybind11::module_& module);

}  // namespace keel::aten
