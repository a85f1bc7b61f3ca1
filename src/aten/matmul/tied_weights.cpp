// Lets autograd add up the gradients of a large weight in place.
//
// A linear layer's gradient is a view, and autograd adds in place only to a tensor that is alone in
// its storage. A weight that an embedding shares would so have three gradients at once.
#include <ATen/ops/linear_native.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "aten/common/plain.h"
#include "support/arithmetic.h"

namespace keel::aten {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Smaller weights are not worth a node in the graph.
constexpr int64_t kLeastBytes = 64 * kMiB;

struct ForgetBase : torch::autograd::Function<ForgetBase> {
  static constexpr bool is_traceable = true;  // NOLINT(readability-identifier-naming): PyTorch's

  static Tensor forward(AutogradContext* context, const Tensor& weight) {
    context->set_materialize_grads(false);
    return weight.view_as(weight);
  }

  static variable_list backward(AutogradContext* /*context*/, variable_list gradients) {
    Tensor& gradient = gradients[0];
    if (gradient.defined() && is_plain(gradient) && !gradient.requires_grad()) {
      gradient = gradient.variable_data();
    }
    return gradients;
  }
};

// torch.func refuses autograd functions that are written in C++.
bool is_under_transform() {
  return c10::impl::tls_is_dispatch_key_included(
             c10::DispatchKey::FuncTorchDynamicLayerFrontMode) ||
         c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode);
}

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias) {
  const bool pays = weight.requires_grad() && at::GradMode::is_enabled() && is_plain(weight) &&
                    weight.numel() * weight.element_size() >= kLeastBytes && weight.is_leaf() &&
                    !is_under_transform();
  return at::native::linear(input, pays ? ForgetBase::apply(weight) : weight, bias);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { library.impl("linear", linear); }

}  // namespace keel::aten
