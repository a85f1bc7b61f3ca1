// PyTorch's own kernels for sparse and nested tensors. Many only call operators on the dense
// tensors inside, and so work on any device. The others read memory, and must never see Keel's.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <initializer_list>
#include <string_view>

namespace keel::aten {

using Names = std::initializer_list<std::string_view>;

// Runs the kernel that the CPU has under that key, on the arguments as they are.
template <c10::DispatchKey kCpuKey>
void call_generic_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(kCpuKey, *stack);
}

template <c10::DispatchKey kCpuKey>
torch::CppFunction generic_kernel() {
  return torch::CppFunction::makeFromBoxedFunction<&call_generic_kernel<kCpuKey>>();
}

struct LayoutKeys {
  c10::DispatchKey own_key;
  c10::DispatchKey cpu_key;
  torch::CppFunction (*kernel)();
};

// Registers all that the CPU has for the layout and `library` does not yet: as it is if named here,
// and otherwise as the counted fallback. "add" names every overload of add and of add_.
void adopt_kernels(torch::Library& library, const LayoutKeys& layout,
                   std::initializer_list<Names> generic);

}  // namespace keel::aten
