#include "aten/python/shaders.h"

#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "aten/common/tensors.h"
#include "aten/device/guard.h"
#include "aten/python/calls.h"
#include "codegen/compiler.h"
#include "gpu/capabilities.h"

namespace keel::aten {
namespace {

namespace py = pybind11;

// Room for the widest element, a vector of four 64-bit integers.
constexpr int64_t kSinkBytes = 32;

// Its arguments are those that torch_keel/shaders/translation.py declares: the tensors, where an
// access out of range goes instead, where that is reported, and then 32-bit words.
class UserKernel {
 public:
  UserKernel(std::string name, std::string source, uint32_t workgroup_size)
      : kernel_(std::make_shared<codegen::Kernel>(std::move(name), std::move(source),
                                                  workgroup_size)) {}

  std::string diagnose(c10::DeviceIndex device) const {
    return call_core([&] { return codegen::diagnose(*kernel_, stream_at(device).capabilities()); });
  }

  // The tensors are contiguous, and there is at least one.
  void launch(const std::vector<Tensor>& tensors, const std::vector<bool>& written,
              const std::string& words, int64_t groups, double flops) const {
    call_core([&] {
      runtime::Stream& stream = stream_of(tensors.at(0));
      runtime::Launch launch(stream, kernel_);
      for (size_t i = 0; i < tensors.size(); ++i) {
        // Nothing says that the kernel writes every element, so the old ones count as read.
        const View view = view_of(tensors[i]);
        if (written.at(i)) {
          launch.updates(view);
        } else {
          launch.reads(view);
        }
      }
      const runtime::Scratch sink = stream.scratch(DType::U8, {kSinkBytes});
      launch.writes(sink.view()).checks_indices("compile_shader");
      for (size_t at = 0; at + sizeof(uint32_t) <= words.size(); at += sizeof(uint32_t)) {
        uint32_t word = 0;
        std::memcpy(&word, &words[at], sizeof(word));
        launch.u32(word);
      }
      launch.cost(flops).dispatch(groups);
    });
  }

 private:
  std::shared_ptr<const codegen::Kernel> kernel_;
};

}  // namespace

void bind_shaders(py::module_& module) {
  py::class_<UserKernel>(module, "UserKernel", py::module_local())
      .def(py::init<std::string, std::string, uint32_t>())
      .def("diagnose", &UserKernel::diagnose)
      .def("launch", &UserKernel::launch);
}

}  // namespace keel::aten
