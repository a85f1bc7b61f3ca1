// How the bindings call the core.
#pragma once

#include <c10/util/ScopeExit.h>
#include <torch/csrc/Exceptions.h>

#include "aten/common/errors.h"

namespace keel::aten {

// Calls into the core without the GIL, and turns its errors and warnings into Python's.
template <class Function>
auto call_core(Function function) {
  return torch::wrap_pybind_function_no_gil([&] {
    const auto emit = c10::make_scope_exit(emit_warnings);
    return translated(function);
  })();
}

}  // namespace keel::aten
