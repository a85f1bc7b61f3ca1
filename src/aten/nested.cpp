// Strided nested tensors. Autograd asks for their sizes where it cannot pass on an exception, so
// without these operators any nested tensor that requires a gradient would end the process.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace keel::aten {
namespace {

// Only for kernels that read the sizes, which are on the host, and call other operators.
void use_generic_kernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::NestedTensorCPU, *stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, NestedTensorPrivateUse1, library) {
  for (const char* name :
       {"_nested_tensor_size", "_nested_tensor_strides", "_nested_tensor_storage_offsets",
        "is_same_size", "alias", "detach", "values", "unbind.int", "clone", "empty_like",
        "_to_copy", "copy_", "add.Tensor", "add_.Tensor"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&use_generic_kernel>());
  }
}

}  // namespace keel::aten
