#include "aten/capture/call_tap.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace keel::aten {
namespace {

namespace py = pybind11;

struct Tapped {
  vectorcallfunc original = nullptr;  // null for a function that takes a tuple
  int taps = 0;
};

std::unordered_map<PyObject*, Tapped> tapped;  // guarded by the GIL
thread_local CallTap* current = nullptr;

vectorcallfunc& entry_of(py::handle function) {
  return reinterpret_cast<PyCFunctionObject*>(function.ptr())->vectorcall;
}

py::tuple tuple_of(PyObject* const* items, size_t count) {
  py::tuple tuple(count);
  for (size_t i = 0; i < count; ++i) tuple[i] = py::handle(items[i]);
  return tuple;
}

}  // namespace

CallTap::CallTap(std::vector<py::function> functions, py::function report)
    : functions_(std::move(functions)), report_(std::move(report)) {
  const auto is_built_in = [](py::handle one) { return PyCFunction_Check(one.ptr()) != 0; };
  if (!std::ranges::all_of(functions_, is_built_in)) {
    throw py::type_error("keel: only built-in functions can be tapped");
  }
  for (const py::function& function : functions_) {
    Tapped& one = tapped[function.ptr()];
    if (one.taps++ == 0) one.original = std::exchange(entry_of(function), on_call);
  }
  current = this;
}

void CallTap::close() noexcept {
  for (const py::function& function : functions_) {
    Tapped& one = tapped.find(function.ptr())->second;
    if (--one.taps == 0) entry_of(function) = one.original;
  }
  functions_.clear();
  if (current == this) current = nullptr;
}

PyObject* CallTap::on_call(PyObject* function, PyObject* const* arguments, size_t count,
                           PyObject* keywords) {
  try {
    const auto positional = static_cast<size_t>(PyVectorcall_NARGS(count));
    // What the report and the trace functions call is no part of the traced code.
    if (current != nullptr && PyThreadState_Get()->tracing == 0) {
      const auto restore = [](CallTap* tap) { current = tap; };
      const std::unique_ptr<CallTap, decltype(restore)> tap(std::exchange(current, nullptr));
      tap->report_(py::handle(function), *tuple_of(arguments, positional));
    }
    if (const vectorcallfunc original = tapped.at(function).original) {
      return original(function, arguments, count, keywords);
    }
    if (keywords != nullptr) throw py::type_error("the function takes no keyword arguments");
    return Py_TYPE(function)->tp_call(function, tuple_of(arguments, positional).ptr(), nullptr);
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

}  // namespace keel::aten
