// Shows the arguments with which built-in functions are called, which Python's own hooks do not.
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

namespace keel::aten {

// Until it is closed, `report(function, *arguments)` precedes each call of one of the functions on
// this thread, whether Python or C makes it. The thread must be under sys.setprofile(), since the
// interpreter otherwise takes short cuts. The GIL must be held.
class CallTap {
 public:
  CallTap(std::vector<pybind11::function> functions, pybind11::function report);
  CallTap(const CallTap&) = delete;
  CallTap& operator=(const CallTap&) = delete;
  ~CallTap() { close(); }

  void close() noexcept;

 private:
  static PyObject* on_call(PyObject* function, PyObject* const* arguments, size_t count,
                           PyObject* keywords);

  std::vector<pybind11::function> functions_;
  pybind11::function report_;
};

}  // namespace keel::aten
