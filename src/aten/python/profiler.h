// What torch.profiler needs from the runtime.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds launch_event, mark_launches, start_timing, stop_timing and device_clock.
void bind_profiler(pybind11::module_& module);

}  // namespace keel::aten
