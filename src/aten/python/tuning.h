// What `keel tune` needs of a device's stored tuning.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds the class Tuning, and tuning(device).
void bind_tuning(pybind11::module_& module);

}  // namespace keel::aten
