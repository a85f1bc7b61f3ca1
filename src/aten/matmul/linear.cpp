// A linear layer as one operator, with one node in autograd's graph. PyTorch's composite takes four
// operators and as many nodes, which cost the host several times what the product does.
//
// It records the composite's own products, so the bits are the same.
#include <ATen/SavedTensorHooks.h>
#include <ATen/ops/linear_native.h>
#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "aten/common/errors.h"
#include "aten/common/plain.h"
#include "aten/common/tensors.h"
#include "aten/device/allocator.h"
#include "aten/matmul/precision.h"
#include "aten/matmul/tied_weights.h"

namespace keel::aten {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

bool is_dense(const Tensor& tensor) {
  return is_plain(tensor) && tensor.is_contiguous() && tensor.numel() > 0 &&
         tensor.numel() <= std::numeric_limits<int32_t>::max();
}

// A batch of one matrix, whose columns are the tensor's last dimension.
View as_matrix(const Tensor& dense) {
  const int64_t columns = dense.size(-1);
  const View view = view_of(dense);
  return View::contiguous(view.data, view.dtype, {1, dense.numel() / columns, columns});
}

// `sizes` are those of a tensor whose rows are the product's.
Tensor product(const Tensor& like, const View& a, const View& b, at::IntArrayRef sizes,
               const Tensor& bias = {}) {
  const c10::DeviceGuard guard(like.device());
  Tensor result = at::detail::empty_generic(sizes, device_allocator(),
                                            c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                            like.scalar_type(), std::nullopt);
  ops::ProductOutput output{.target = as_matrix(result), .beta = bias.defined() ? 1.0 : 0.0};
  if (bias.defined()) output.addend = view_of(bias).expand(output.target.sizes);
  translated([&] { ops::matmul(stream_of(like), a, b, output, allowed_precision()); });
  return result;
}

at::DimVector with_last(at::IntArrayRef sizes, int64_t last) {
  at::DimVector changed(sizes);
  changed.back() = last;
  return changed;
}

Tensor apply_layer(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return product(input, as_matrix(input), as_matrix(weight).transpose(1, 2),
                 with_last(input.sizes(), weight.size(0)), bias);
}

// A profiler expects to see the products as operators.
bool is_unwatched() { return !at::hasCallbacks(); }

// Through `.data` a saved tensor may have changed its shape, which the operators then report.
Tensor input_gradient(const Tensor& grad, const Tensor& weight, bool is_direct) {
  if (!is_direct || weight.dim() != 2 || weight.size(0) != grad.size(-1))
    return grad.matmul(weight);
  return product(grad, as_matrix(grad), as_matrix(weight), with_last(grad.sizes(), weight.size(1)));
}

Tensor weight_gradient(const Tensor& grad, const Tensor& input, bool is_direct) {
  if (!is_direct || input.numel() / input.size(-1) != grad.numel() / grad.size(-1)) {
    return grad.flatten(0, -2).t().mm(input.flatten(0, -2));
  }
  return product(grad, as_matrix(grad).transpose(1, 2), as_matrix(input),
                 {grad.size(-1), input.size(-1)});
}

struct Linear : torch::autograd::Function<Linear> {
  static Tensor forward(AutogradContext* context, const Tensor& input, const Tensor& weight,
                        const std::optional<Tensor>& bias) {
    context->set_materialize_grads(false);
    if (bias && bias->requires_grad()) context->saved_data["bias"] = true;
    context->save_for_backward(
        {weight.requires_grad() ? input : Tensor(), input.requires_grad() ? weight : Tensor()});
    return apply_layer(input, weight, bias.value_or(Tensor()));
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const Tensor& grad = gradients[0];
    variable_list results(3);
    if (!grad.defined()) return results;
    const variable_list saved = context->get_saved_variables();
    const Tensor& input = saved[0];
    const Tensor& weight = saved[1];
    const auto is_direct = [&](const Tensor& factor) {
      return !at::GradMode::is_enabled() && is_unwatched() && is_dense(grad) && is_dense(factor) &&
             factor.dtype() == grad.dtype() && factor.device() == grad.device();
    };
    if (context->needs_input_grad(0)) results[0] = input_gradient(grad, weight, is_direct(weight));
    if (context->needs_input_grad(1)) results[1] = weight_gradient(grad, input, is_direct(input));
    if (context->saved_data.count("bias") != 0 && context->needs_input_grad(2)) {
      results[2] = grad.flatten(0, -2).sum(0);
    }
    return results;
  }
};

// Whatever is unusual or wrong goes to the composite, which also has the error messages.
bool is_usual(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const auto goes_with_input = [&](const Tensor& tensor, int64_t rank) {
    return is_dense(tensor) && tensor.dim() == rank && tensor.dtype() == input.dtype() &&
           tensor.device() == input.device();
  };
  const at::ScalarType type = input.scalar_type();
  return is_unwatched() && is_real(type) && is_dense(input) && input.dim() >= 2 &&
         goes_with_input(weight, 2) && weight.size(1) == input.size(-1) &&
         input.numel() / weight.size(1) * weight.size(0) <= std::numeric_limits<int32_t>::max() &&
         (!bias.defined() || (goes_with_input(bias, 1) && bias.size(0) == weight.size(0)));
}

Tensor infer(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& given) {
  const Tensor bias = given.value_or(Tensor());
  return is_usual(input, weight, bias) ? apply_layer(input, weight, bias)
                                       : at::native::linear(input, weight, given);
}

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& given) {
  const Tensor bias = given.value_or(Tensor());
  if (!at::GradMode::is_enabled() || !(input.requires_grad() || weight.requires_grad() ||
                                       (bias.defined() && bias.requires_grad()))) {
    return infer(input, weight, given);
  }
  // A checkpoint must save the same tensors when it recomputes, even if a mode is on by then.
  const bool is_hooked = !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
  if (is_hooked || is_under_transform() || !is_usual(input, weight, bias)) {
    return at::native::linear(input, with_lone_gradient(weight), given);
  }
  return Linear::apply(input, weight, bias.defined() ? given : std::nullopt);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { library.impl("linear", linear); }
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) { library.impl("linear", infer); }

}  // namespace keel::aten
