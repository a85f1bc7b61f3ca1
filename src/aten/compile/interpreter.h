// The interpreter that replays torch.compile's traces.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds Interpreter and Slot.
void bind_interpreter(pybind11::module_& module);

}  // namespace keel::aten
