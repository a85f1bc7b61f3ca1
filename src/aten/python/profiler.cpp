#include "aten/python/profiler.h"

#include <ATen/record_function.h>

#include <atomic>

#include "aten/device/guard.h"
#include "aten/python/calls.h"
#include "runtime/submit/stats.h"
#include "runtime/tape/origins.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

constexpr const char* kLaunchEvent = "keelLaunchKernel";

// Leaves an instant in PyTorch's profile, inside the operator that is recording. Its sequence
// number is the entry's origin, and starts far above those that link forward and backward calls.
uint64_t mark_launch() {
  static std::atomic<int64_t> last = int64_t{1} << 40;
  const int64_t number = ++last;
  at::RecordFunction event;
  if (event.isActive()) event.before(kLaunchEvent, number);
  return number;
}

py::list stop_timing(c10::DeviceIndex device) {
  py::list rows;
  for (const auto& kernel : call_core([&] { return stream_at(device).stop_profile(); })) {
    rows.append(py::make_tuple(kernel.name, kernel.start_seconds, kernel.seconds, kernel.origin));
  }
  return rows;
}

double device_clock(c10::DeviceIndex device) {
  return call_core([&] {
    runtime::Stream& stream = stream_at(device);
    const auto mark = stream.mark();
    stream.wait(*mark);
    return mark->gpu_seconds;
  });
}

}  // namespace

void bind_profiler(py::module_& module) {
  module.attr("launch_event") = kLaunchEvent;
  module.def("mark_launches",
             [](bool marking) { runtime::origin_source = marking ? mark_launch : nullptr; });
  module.def("start_timing", [](c10::DeviceIndex device) {
    call_core([&] { stream_at(device).start_profile(); });
  });
  module.def("stop_timing", stop_timing);
  module.def("device_clock", device_clock);
}

}  // namespace keel::aten
