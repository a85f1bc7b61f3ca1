#include "aten/python/exit.h"

#include <pybind11/pybind11.h>

#include <cstdio>
#include <cstdlib>

#include "aten/device/guard.h"
#include "aten/python/signals.h"
#include "runtime/devices.h"
#include "runtime/exit.h"
#include "support/errors.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

// Then its status and its traceback stand, and it should not be kept waiting.
bool was_failing = false;

// This runs after atexit handlers and finalizers, which may still use tensors.
void close_devices() {
  disconnect_signals();
  bool failed = false;
  for (c10::DeviceIndex device = 0; device < kMaxDevices; ++device) {
    runtime::Stream* stream = open_stream_at(device);
    try {
      if (stream != nullptr) runtime::raise_unseen_failure(*stream, !was_failing);
    } catch (const Error& error) {
      fmt::print(
          stderr,
          "keel: an operator failed, and the program ended without learning of it:\n{}: {}\n",
          dynamic_cast<const BadIndex*>(&error) != nullptr ? "IndexError" : "RuntimeError",
          error.what());
      failed = true;
    }
  }
  runtime::shut_down();
  if (failed && !was_failing) std::exit(EXIT_FAILURE);
}

}  // namespace

void connect_exit() {
  py::module_::import("atexit").attr("register")(
      py::cpp_function([] { was_failing = is_program_failing(); }));
  Py_AtExit(close_devices);
}

}  // namespace keel::aten
