// Tells the allocator which line of the user's Python is running.
#pragma once

#include <pybind11/pybind11.h>

namespace keel::aten {

// Adds track_sites, count_step, site_usage and tracked_block, and all of user_code.h.
void bind_source_lines(pybind11::module_& module);

}  // namespace keel::aten
