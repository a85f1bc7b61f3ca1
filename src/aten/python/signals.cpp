#include "aten/python/signals.h"

#include <c10/core/InferenceMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/graph_task.h>

#include <atomic>

#include "aten/device/guard.h"
#include "runtime/interrupts.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

unsigned long main_thread = 0;
std::atomic<bool> is_catch_up_pending = false;

bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

// Only the main thread handles signals, and another must not take the GIL during shutdown.
void run_handlers() {
  if (!is_main_thread()) return;
  // The operator that waits is below autograd, but the program that the handler belongs to is not.
  c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  if (!c10::InferenceMode::is_enabled()) {
    keys.excluded_ = keys.excluded_ - c10::autograd_dispatch_keyset_with_ADInplaceOrView;
  }
  const c10::impl::ForceDispatchKeyGuard above_autograd(keys);
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return;
  // The error is moved into the exception, since it may be caught on another thread.
  python_error error;
  error.persist();
  throw std::move(error);
}

bool is_handling_ctrl_c() {
  py::object type;
  py::object value;
  py::object traceback;
  PyErr_GetExcInfo(&type.ptr(), &value.ptr(), &traceback.ptr());
  return type && PyErr_GivenExceptionMatches(type.ptr(), PyExc_KeyboardInterrupt) != 0;
}

// The interpreter calls this on the main thread, between two bytecodes.
int catch_up(void* /*unused*/) {
  is_catch_up_pending = false;
  if (is_handling_ctrl_c() || is_program_failing()) return 0;
  try {
    const py::gil_scoped_release no_gil;
    for (c10::DeviceIndex device = 0; device < kMaxDevices; ++device) {
      if (runtime::Stream* stream = open_stream_at(device)) stream->catch_up();
    }
  } catch (python_error& error) {
    error.restore();
    return -1;
  }
  return 0;
}

// The main thread waits for a backward pass, so that too must not keep it from its signals.
bool defer() {
  if (!is_main_thread() && torch::autograd::get_current_graph_task_id() == -1) return false;
  if (is_catch_up_pending.exchange(true) || Py_AddPendingCall(catch_up, nullptr) == 0) return true;
  is_catch_up_pending = false;
  return false;
}

}  // namespace

void connect_signals() {
  const py::object thread = py::module_::import("threading").attr("main_thread")();
  main_thread = thread.attr("ident").cast<unsigned long>();
  runtime::interrupts.check = run_handlers;
  runtime::interrupts.defer = defer;
}

// A prompt also keeps the last exception, but goes on.
bool is_program_failing() {
  return PySys_GetObject("last_value") != nullptr && PySys_GetObject("ps1") == nullptr;
}

void disconnect_signals() {
  runtime::interrupts.check = nullptr;
  runtime::interrupts.defer = nullptr;
}

}  // namespace keel::aten
