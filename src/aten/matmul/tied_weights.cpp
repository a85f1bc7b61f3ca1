#include "aten/matmul/tied_weights.h"

#include <torch/csrc/autograd/custom_function.h>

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

}  // namespace

Tensor with_lone_gradient(const Tensor& weight) {
  const bool pays = weight.requires_grad() && is_plain(weight) && weight.is_leaf() &&
                    weight.numel() * weight.element_size() >= kLeastBytes && !is_under_transform();
  return pays ? ForgetBase::apply(weight) : weight;
}

}  // namespace keel::aten
