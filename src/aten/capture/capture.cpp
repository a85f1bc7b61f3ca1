#include "aten/capture/capture.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "aten/capture/session.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

// A Binding, or the node that failed.
py::object bind(const std::shared_ptr<Guards>& guards, py::handle root) {
  Binding binding{.guards = guards};
  std::optional<size_t> failed = guards->check(root, binding.objects);
  if (!failed) failed = guards->locate_inputs(binding.objects, binding.starts);
  return failed ? py::cast(*failed) : py::cast(std::move(binding));
}

py::list maps_since(CaptureSession& session, size_t first) {
  py::list maps;
  for (const auto& map : session.recorder().maps_since(first)) {
    maps.append(py::make_tuple(map.step, map.formula, map.slots, map.number));
  }
  return maps;
}

void bind_session(py::module_& module) {
  using Session = CaptureSession;
  py::class_<Session>(module, "CaptureSession")
      .def(py::init<Binding&, std::vector<at::Generator>, std::function<std::string()>>())
      .def("begin_segment", &Session::begin_segment)
      .def("end_segment", &Session::end_segment)
      .def("watch_host", &Session::watch_host)
      .def("note_host_read", &Session::note_host_read)
      .def("find", &Session::find)
      .def("changed", &Session::changed)
      .def("foreign_graph", &Session::foreign_graph)
      .def("set_results", &Session::set_results)
      .def("stray_bytes", &Session::stray_bytes)
      .def("finish", &Session::finish)
      .def("close", &Session::close)
      .def("size", [](Session& self) { return self.recorder().size(); })
      .def("maps_since", maps_since)
      .def("vary_number", [](Session& self, size_t step,
                             uint32_t index) { self.recorder().vary_number(step, index); })
      .def("refuse", [](Session& self, const std::string& why) { self.recorder().refuse(why); })
      .def("refusal", [](Session& self) { return self.recorder().refusal(); });
}

void bind_program(py::module_& module) {
  py::class_<Program, std::shared_ptr<Program>>(module, "Program")
      .def("difference", &Program::difference)
      .def("fits", [](const Program& self) { return self.recording.fits(); })
      .def("size", [](const Program& self) { return self.recording.size(); })
      .def("host_bytes", [](const Program& self) { return self.recording.host_bytes(); });

  py::class_<ProgramRun>(module, "ProgramRun")
      .def(py::init<std::shared_ptr<Program>, Binding&>())
      .def("object",
           [](const ProgramRun& self, size_t node) { return self.binding().objects.at(node); })
      .def("count", &ProgramRun::count)
      .def("run_segment",
           [](ProgramRun& self, const std::vector<double>& numbers) {
             torch::wrap_pybind_function([&] { self.run_segment(numbers); })();
           })
      .def("results", [](ProgramRun& self) {
        return torch::wrap_pybind_function([&] { return self.results(); })();
      });
}

}  // namespace

void bind_capture(py::module_& module) {
  py::class_<Binding>(module, "Binding").def("object", [](const Binding& self, size_t node) {
    return self.objects.at(node);
  });
  py::class_<Guards, std::shared_ptr<Guards>>(module, "Guards")
      .def(py::init<const py::list&, size_t, bool, py::object>())
      .def("bind", bind);
  bind_session(module);
  bind_program(module);
}

}  // namespace keel::aten
