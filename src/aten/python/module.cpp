// torch_keel._C. Most of torch.keel goes through torch.accelerator; this is the rest.
#include <ATen/ops/empty.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/Generator.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/version.h>

#include <tuple>
#include <vector>

#include "aten/attention/flex.h"
#include "aten/capture/capture.h"
#include "aten/common/errors.h"
#include "aten/common/fallback.h"
#include "aten/compile/interpreter.h"
#include "aten/device/generator.h"
#include "aten/device/guard.h"
#include "aten/device/pinned_memory.h"
#include "aten/distributed/collectives.h"
#include "aten/dropin/drop_in.h"
#include "aten/python/calls.h"
#include "aten/python/exit.h"
#include "aten/python/profiler.h"
#include "aten/python/shaders.h"
#include "aten/python/signals.h"
#include "aten/python/source_lines.h"
#include "aten/python/tuning.h"
#include "codegen/spills.h"
#include "gpu/capabilities.h"
#include "ops/attention/attention.h"
#include "ops/loss/nll.h"
#include "ops/tile/plan.h"
#include "runtime/devices.h"
#include "runtime/submit/stats.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::aten {
namespace {

namespace py = pybind11;
using namespace py::literals;

// The package finds this text in the file before it loads it: another torch could crash the loader.
constexpr const char* kBuiltFor = "keel built for torch " C10_STRINGIZE(
    TORCH_VERSION_MAJOR) "." C10_STRINGIZE(TORCH_VERSION_MINOR);

PyObject* device_lost_error = nullptr;

void raise_device_lost(const char* message) {
  const py::gil_scoped_acquire gil;
  PyErr_SetString(device_lost_error, message);
  // The error is moved into the exception, since it may be caught on another thread.
  python_error error;
  error.persist();
  throw std::move(error);
}

// A storage's bytes at the last snapshot, on the CPU.
at::Tensor salvage(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  const auto bytes = static_cast<int64_t>(storage.nbytes());
  at::Tensor copy = at::empty({bytes}, at::TensorOptions(at::kCPU).dtype(at::kByte));
  call_core([&] {
    stream_at(tensor.device().index())
        .salvage(copy.mutable_data_ptr(), memory::Pointer::from_raw(storage.data()), bytes);
  });
  return copy;
}

py::dict counters(c10::DeviceIndex device) {
  const runtime::Counters totals = call_core([&] {
    runtime::Stream* stream = open_stream_at(device);
    return stream != nullptr ? stream->counters() : runtime::Counters();
  });
  return py::dict("dispatches"_a = totals.dispatches, "submits"_a = totals.submits,
                  "barriers"_a = totals.barriers, "kernels_compiled"_a = totals.kernels_compiled,
                  "cpu_fallbacks"_a = cpu_fallback_count(), "recoveries"_a = totals.recoveries,
                  "snapshots"_a = totals.snapshots, "compactions"_a = totals.compactions,
                  "spills"_a = totals.spills, "longest_submit_ms"_a = totals.longest_submit_ms,
                  "gpu_busy_ms"_a = totals.gpu_busy_ms, "snapshot_ms"_a = totals.snapshot_ms);
}

// Totals over the open devices. This submits nothing, so watching a run does not change it.
py::dict figures_so_far() {
  int64_t allocated = 0;
  int64_t reserved = 0;
  int64_t limit = 0;
  int64_t recoveries = 0;
  int64_t snapshots = 0;
  double busy_ms = 0;
  for (c10::DeviceIndex device = 0; device < kMaxDevices; ++device) {
    runtime::Stream* stream = open_stream_at(device);
    if (stream == nullptr) continue;
    const py::gil_scoped_release no_gil;
    const runtime::MemoryStats memory = stream->memory_stats_so_far();
    const runtime::Counters totals = stream->counters_so_far();
    allocated += memory.allocated_bytes.current;
    reserved += memory.reserved_bytes.current;
    limit += memory.limit_bytes;
    recoveries += totals.recoveries;
    snapshots += totals.snapshots;
    busy_ms += totals.gpu_busy_ms;
  }
  return py::dict("allocated"_a = allocated, "reserved"_a = reserved, "limit"_a = limit,
                  "fallbacks"_a = cpu_fallback_count(), "recoveries"_a = recoveries,
                  "snapshots"_a = snapshots, "busy_ms"_a = busy_ms);
}

py::dict capabilities(c10::DeviceIndex device) {
  const gpu::Capabilities can = call_core([&] { return stream_at(device).capabilities(); });
  py::list shapes;
  for (const gpu::MatrixShape& shape : can.matrix_shapes) {
    shapes.append(py::make_tuple(name_of(shape.input), shape.m, shape.n, shape.k));
  }
  return py::dict(
      "name"_a = can.name, "driver"_a = can.driver, "is_software"_a = can.on_cpu,
      "is_integrated"_a = can.unified_memory, "total_memory"_a = can.memory_bytes,
      "multi_processor_count"_a = can.compute_units,
      "max_allocation_bytes"_a = can.max_allocation_bytes, "max_push_bytes"_a = can.max_push_bytes,
      "max_shared_bytes"_a = can.max_shared_bytes, "max_workgroup_size"_a = can.max_workgroup_size,
      "has_subgroups"_a = can.subgroups, "subgroup_size"_a = can.subgroup_size,
      "has_float16"_a = can.float16, "has_float16_arithmetic"_a = can.float16_arithmetic,
      "has_float64"_a = can.float64, "matrix_shapes"_a = py::tuple(shapes),
      "has_workgroup_matrices"_a = can.workgroup_matrices,
      "preserves_special_values"_a = can.preserves_special_values,
      "preserves_denormals"_a = can.preserves_denormals,
      "has_fused_multiply_add"_a = can.fused_multiply_add);
}

py::tuple spills(c10::DeviceIndex device) {
  const auto found =
      call_core([&] { return codegen::spills_on(stream_at(device).capabilities()); });
  py::list rows;
  for (const auto& [name, statistics] : found.spilling) {
    rows.append(py::make_tuple(name, statistics.registers, statistics.spilled_bytes));
  }
  return py::make_tuple(found.kernels, rows);
}

py::list holdings(c10::DeviceIndex device) {
  py::list rows;
  std::vector<Holding> all = call_core([&] { return stream_at(device).holdings(); });
  all.push_back(ops::tile_choices_holding());
  for (const Holding& held : all) {
    rows.append(py::make_tuple(held.name, held.used, held.bound, held.in_bytes));
  }
  const at::HostStats pinned = pinned_allocator()->get_stats();
  rows.append(py::make_tuple("unused pinned memory",
                             pinned.allocated_bytes.current - pinned.active_bytes.current,
                             pinned_cache_bound(), true));
  return rows;
}

py::dict host_memory_stats() {
  const auto figures = [](const c10::CachingAllocator::Stat& stat) {
    return py::dict("current"_a = stat.current, "peak"_a = stat.peak,
                    "allocated"_a = stat.allocated, "freed"_a = stat.freed);
  };
  const at::HostStats stats = pinned_allocator()->get_stats();
  return py::dict("allocations"_a = figures(stats.allocations),
                  "allocated_bytes"_a = figures(stats.allocated_bytes),
                  "active_requests"_a = figures(stats.active_requests),
                  "active_bytes"_a = figures(stats.active_bytes),
                  "num_host_alloc"_a = stats.allocations.allocated,
                  "num_host_free"_a = stats.allocations.freed);
}

py::list stop_profile() {
  py::list rows;
  for (const auto& kernel : call_core([] { return stream_at(-1).stop_profile(); })) {
    rows.append(py::make_tuple(kernel.name, kernel.start_seconds, kernel.seconds));
  }
  return rows;
}

void bind_process(py::module_& module) {
  module.attr("built_for") = kBuiltFor;
  module.attr("max_devices") = kMaxDevices;
  module.attr("max_attention_head") = ops::kMaxAttentionHeadSize;
  module.attr("max_fused_classes") = ops::kMaxFusedClasses;
  module.def("device_count", [] { return call_core(runtime::device_count); });
  module.def("in_bad_fork", runtime::in_bad_fork);
  module.def("recovery_is_on", [] { return call_core([] { return settings().recovery; }); });
  module.def("format_size", format_size);
  module.def("parse_size",
             [](const std::string& text) { return call_core([&] { return parse_size(text); }); });
  module.def("set_tuned", set_override);
  module.def("draws_cpu_stream", [] { return call_core([] { return settings().cpu_rng; }); });
  module.def("stage_collectives", stage_collectives);
  module.def("host_memory_stats", host_memory_stats);
  module.def("reset_accumulated_host_memory_stats",
             [] { pinned_allocator()->reset_accumulated_stats(); });
  module.def("reset_peak_host_memory_stats", [] { pinned_allocator()->reset_peak_stats(); });
}

void bind_device(py::module_& module) {
  using Index = c10::DeviceIndex;
  module.def("is_open", [](Index device) {
    return call_core([&] { return open_stream_at(device) != nullptr; });
  });
  module.def("synchronize", [](Index device) { call_core([&] { synchronize(device); }); });
  module.def("capabilities", capabilities);
  module.def("counters", counters);
  module.def("figures_so_far", figures_so_far);
  module.def("holdings", holdings);
  module.def("place_recorded_work", [](Index device) {
    call_core([&] {
      if (runtime::Stream* stream = open_stream_at(device)) stream->memory_stats();
    });
  });
  module.def("salvage", salvage);
  module.def("spills", spills);
  module.def("default_generator", [](Index device) {
    at::Generator generator = call_core([&] { return default_generator(device); });
    return py::reinterpret_steal<py::object>(THPGenerator_Wrap(generator));
  });
  module.def("memory_limit", [](Index device) {
    return call_core([&] { return stream_at(device).memory_stats_so_far().limit_bytes; });
  });
  module.def("set_memory_limit", [](Index device, std::optional<int64_t> bytes) {
    call_core([&] { stream_at(device).set_memory_limit(bytes); });
  });
  module.def("start_profile", [] { call_core([] { stream_at(-1).start_profile(); }); });
  module.def("stop_profile", stop_profile);
  module.def("inject_faults", [](const std::string& schedule) {
    call_core([&] { stream_at(-1).inject_faults(schedule); });
  });
  module.def("lose_device", [] { call_core([] { stream_at(-1).lose_device(); }); });
}

void connect_interpreter(py::module_& module) {
  connect_signals();
  connect_exit();

  device_lost_error = PyErr_NewExceptionWithDoc(
      "torch_keel._C.DeviceLostError", "The GPU was reset, and its tensors could not be recovered.",
      PyExc_RuntimeError, nullptr);
  module.attr("DeviceLostError") = py::handle(device_lost_error);
  set_device_lost_handler(raise_device_lost);
}

}  // namespace
}  // namespace keel::aten

PYBIND11_MODULE(_C, module) {
  keel::aten::connect_interpreter(module);
  keel::aten::bind_process(module);
  keel::aten::bind_device(module);
  keel::aten::bind_drop_in(module);
  keel::aten::bind_interpreter(module);
  keel::aten::bind_profiler(module);
  keel::aten::bind_shaders(module);
  keel::aten::bind_flex(module);
  keel::aten::bind_source_lines(module);
  keel::aten::bind_capture(module);
  keel::aten::bind_tuning(module);
}
