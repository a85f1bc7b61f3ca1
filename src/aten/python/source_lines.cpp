#include "aten/python/source_lines.h"

#include <pybind11/stl.h>

#include <string_view>

#include "aten/device/allocation_sites.h"
#include "aten/python/user_code.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

unsigned long tracking_thread = 0;  // guarded by the GIL

template <class Object>
py::object own(Object* object) {
  return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
}

PyFrameObject* as_frame(const py::object& frame) {
  return reinterpret_cast<PyFrameObject*>(frame.ptr());
}

// The view lives as long as the frame.
std::string_view file_of(const py::object& frame) {
  const py::object code = own(PyFrame_GetCode(as_frame(frame)));
  const char* name = PyUnicode_AsUTF8(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename);
  if (name == nullptr) PyErr_Clear();
  return name == nullptr ? "<a file whose name is not UTF-8>" : name;
}

// The innermost line of the user's.
std::optional<SourceLine> user_line(PyThreadState* thread) {
  py::object frame = own(PyThreadState_GetFrame(thread));
  for (; frame; frame = own(PyFrame_GetBack(as_frame(frame)))) {
    const std::string_view file = file_of(frame);
    if (author_of(file) == Author::User) {
      return SourceLine{.file = std::string(file), .line = PyFrame_GetLineNumber(as_frame(frame))};
    }
  }
  return std::nullopt;
}

// Autograd's thread has no frames of the user's. It works for the thread that called backward().
SourceLine locate() {
  if (Py_IsInitialized() == 0) return {};
  const py::gil_scoped_acquire gil;
  std::optional<SourceLine> found = user_line(PyThreadState_Get());
  PyThreadState* thread = found ? nullptr : PyInterpreterState_ThreadHead(PyInterpreterState_Get());
  for (; thread != nullptr && !found; thread = PyThreadState_Next(thread)) {
    if (thread->thread_id == tracking_thread) found = user_line(thread);
  }
  return found.value_or(SourceLine{.file = "<library code>"});
}

}  // namespace

void bind_source_lines(py::module_& module) {
  bind_user_code(module);
  module.def("track_sites", [](bool on) {
    tracking_thread = PyThread_get_thread_ident();
    track_sites(on ? locate : nullptr);
  });
  module.def("count_step", count_step);
  module.def("site_usage", [] {
    py::list rows;
    for (const auto& [source, blocks, bytes, piling, swells] : site_usage()) {
      rows.append(py::make_tuple(source.file, source.line, blocks, bytes, piling, swells));
    }
    return rows;
  });
  module.def("tracked_block", [](uintptr_t data) -> py::object {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the value is never dereferenced.
    const std::optional<TrackedBlock> block = find_tracked(reinterpret_cast<const void*>(data));
    if (!block) return py::none();
    return py::make_tuple(block->source.file, block->source.line, block->bytes, block->born);
  });
}

}  // namespace keel::aten
