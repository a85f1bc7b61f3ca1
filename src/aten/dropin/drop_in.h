// The drop-in's hooks into PyTorch's Python bindings.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds set_drop_in, operators_with_device, rename_devices_in, default_to_keel and answer_scripts.
void bind_drop_in(pybind11::module_& module);

}  // namespace keel::aten
