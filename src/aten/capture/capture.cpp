#include "aten/capture/capture.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "aten/capture/call_tap.h"
#include "aten/capture/cuda_graph.h"
#include "aten/capture/session.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

// A Match, or the node that failed.
py::object find_match(const std::shared_ptr<Guards>& guards, py::handle root) {
  Match match{.guards = guards};
  std::optional<size_t> failed = guards->check(root, match.objects);
  if (!failed) failed = guards->locate_inputs(match.objects, match.starts);
  return failed ? py::cast(*failed) : py::cast(std::move(match));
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
      .def(py::init<Match&, std::vector<at::Generator>, std::function<std::string()>>())
      .def("begin_segment", &Session::begin_segment)
      .def("end_segment", &Session::end_segment)
      .def("watch_host", &Session::watch_host)
      .def("note_host_read", &Session::note_host_read)
      .def("find", &Session::find)
      .def("changed", &Session::changed)
      .def("foreign_graph", &Session::foreign_graph)
      .def("hooked_accumulator", &Session::hooked_accumulator)
      .def("set_results", &Session::set_results)
      .def("stray_bytes", &Session::stray_bytes)
      .def("finish", &Session::finish)
      .def("close", &Session::close)
      .def("size", [](Session& self) { return self.recorder().size(); })
      .def("maps_since", maps_since)
      .def("vary_number", &Session::vary_number)
      .def("refuse", [](Session& self, const std::string& why) { self.recorder().refuse(why); })
      .def("refusal", [](Session& self) { return self.recorder().refusal(); });
}

void bind_transcript(py::module_& module) {
  py::class_<Transcript, std::shared_ptr<Transcript>>(module, "Transcript")
      .def("difference", &Transcript::difference)
      .def("has_tape_of",
           [](const Transcript& self, const Transcript& other) {
             return !self.recording.difference(other.recording);
           })
      .def("fits", [](const Transcript& self) { return self.recording.fits(); })
      .def("size", [](const Transcript& self) { return self.recording.size(); })
      .def("host_bytes", [](const Transcript& self) { return self.recording.host_bytes(); });

  py::class_<Playback>(module, "Playback")
      .def(py::init<std::shared_ptr<Transcript>, Match&>())
      .def("object",
           [](const Playback& self, size_t node) { return self.match().objects.at(node); })
      .def("find_replaced",
           [](const Playback& self, const std::vector<size_t>& nodes) {
             return self.match().guards->find_replaced(nodes, self.match().objects);
           })
      .def("count", &Playback::count)
      .def("run_segment",
           [](Playback& self, const std::vector<double>& numbers) {
             torch::wrap_pybind_function([&] { self.run_segment(numbers); })();
           })
      .def("results", [](Playback& self) {
        return torch::wrap_pybind_function([&] { return self.results(); })();
      });
}

void bind_graph(py::module_& module) {
  py::class_<CudaGraph>(module, "CudaGraph", py::module_local())
      .def(py::init<std::vector<at::Generator>, std::function<std::string()>>())
      .def("end", [](CudaGraph& self) { torch::wrap_pybind_function([&] { self.end(); })(); })
      .def("replay",
           [](const CudaGraph& self) {
             torch::wrap_pybind_function_no_gil([&] { self.replay(); })();
           })
      .def("host_bytes", &CudaGraph::host_bytes);
}

}  // namespace

void bind_capture(py::module_& module) {
  py::class_<Match>(module, "Match").def("object", [](const Match& self, size_t node) {
    return self.objects.at(node);
  });
  py::class_<Guards, std::shared_ptr<Guards>>(module, "Guards")
      .def(py::init<const py::list&, size_t, bool, py::object>())
      .def("match", find_match)
      .def("require_address", &Guards::require_address);
  // As vars(), but it runs none of the object's code.
  module.def("own_dict", [](py::handle owner) {
    PyObject* dict = PyObject_GenericGetDict(owner.ptr(), nullptr);
    if (dict == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(dict);
  });
  py::class_<CallTap>(module, "CallTap")
      .def(py::init<std::vector<py::function>, py::function>())
      .def("close", &CallTap::close);
  module.def("is_listened_to", [] { return runtime::Listener::current() != nullptr; });
  bind_graph(module);
  bind_session(module);
  bind_transcript(module);
}

}  // namespace keel::aten
