#include "aten/python/tuning.h"

#include <pybind11/stl.h>

#include "aten/device/guard.h"
#include "aten/python/calls.h"
#include "gpu/capabilities.h"
#include "ops/tuning/tuning.h"

namespace keel::aten {

void bind_tuning(pybind11::module_& module) {
  namespace py = pybind11;
  using ops::Tuning;
  py::class_<Tuning>(module, "Tuning")
      .def_property_readonly("bound", [](const Tuning& /*tuning*/) { return Tuning::kMostValues; })
      .def_property_readonly("path", [](const Tuning& tuning) { return py::bytes(tuning.path()); })
      .def_property("values", &Tuning::values, &Tuning::use)
      .def("start_listening", &Tuning::start_listening)
      .def("stop_listening", &Tuning::stop_listening)
      .def("save", &Tuning::save);
  module.def(
      "tuning",
      [](c10::DeviceIndex device) {
        return call_core([&] { return &Tuning::of(stream_at(device).capabilities()); });
      },
      py::return_value_policy::reference);
}

}  // namespace keel::aten
