// The gradient of fused attention when it must itself have one, as for a gradient penalty. It is
// then written in ordinary operators, which hold the scores.
#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_safe_softmax.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace keel::aten {
namespace {

using at::Tensor;

// Places among the operator's arguments.
enum Place : uint8_t {
  kUpstream = 0,
  kQuery = 1,
  kKey = 2,
  kValue = 3,
  kMask = 4,
  kWanted = 5,
  kDropout = 12,
  kCausal = 13,
  kScale = 16,
  kCount = 17
};

Tensor tensor_at(c10::ArrayRef<c10::IValue> arguments, size_t place) {
  return arguments[place].isTensor() ? arguments[place].toTensor() : Tensor();
}

// torch.func always asks for a graph, and mostly never uses it. Dropout's mask is known only to
// the kernels.
bool needs_graph(c10::ArrayRef<c10::IValue> arguments) {
  if (!at::GradMode::is_enabled() || !tensor_at(arguments, kUpstream).defined() ||
      arguments[kDropout].toDouble() != 0 ||
      c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode)) {
    return false;
  }
  return std::ranges::any_of(arguments.slice(0, kWanted), [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() && value.toTensor().requires_grad();
  });
}

// The query heads that share each head of a key or a value.
int64_t group_size(const Tensor& query, const Tensor& shared) {
  const bool grouped = query.dim() > 2 && shared.dim() > 2 && shared.size(-3) > 1;
  return grouped ? std::max<int64_t>(query.size(-3) / shared.size(-3), 1) : 1;
}

std::array<Tensor, 4> gradients_of(c10::ArrayRef<c10::IValue> arguments) {
  const Tensor query = tensor_at(arguments, kQuery).to(at::kFloat);
  const auto for_each_head = [&](Place place) {
    const Tensor shared = tensor_at(arguments, place).to(at::kFloat);
    const int64_t group = group_size(query, shared);
    return group > 1 ? shared.repeat_interleave(group, -3) : shared;
  };
  const Tensor key = for_each_head(kKey);
  const Tensor upstream = tensor_at(arguments, kUpstream).to(at::kFloat);
  const double scale =
      arguments[kScale].toOptional<double>().value_or(1 / std::sqrt(query.size(-1)));

  Tensor scores = query.matmul(key.mT()).mul(scale);
  if (const Tensor mask = tensor_at(arguments, kMask); mask.defined()) scores = scores.add(mask);
  if (arguments[kCausal].toBool()) {
    const Tensor later = scores.new_ones({query.size(-2), key.size(-2)}, at::kBool).triu(1);
    scores = scores.masked_fill(later, -std::numeric_limits<double>::infinity());
  }
  const Tensor weights = at::_safe_softmax(scores, -1);
  const Tensor to_weights = upstream.matmul(for_each_head(kValue).mT());
  const Tensor to_scores = weights.mul(to_weights.sub(to_weights.mul(weights).sum(-1, true)));
  const auto by_group = [&](const Tensor& gradient, Place place) {
    const int64_t group = group_size(query, tensor_at(arguments, place));
    return group > 1 ? gradient.unflatten(-3, {-1, group}).sum(-3) : gradient;
  };
  return {to_scores.matmul(key).mul(scale), by_group(to_scores.mT().matmul(query).mul(scale), kKey),
          by_group(weights.mT().matmul(upstream), kValue), to_scores};
}

void backward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (!needs_graph(torch::jit::last(*stack, kCount))) {
    return op.callBoxedForDispatchKey(c10::DispatchKey::Autograd, *stack);
  }
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const std::vector<c10::IValue> arguments = torch::jit::pop(*stack, kCount);
  const std::array<Tensor, 4> gradients = gradients_of(arguments);
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Tensor input = tensor_at(arguments, kQuery + i);
    const bool wanted = input.defined() && arguments[kWanted].toBoolList().get(i);
    stack->emplace_back(wanted ? at::sum_to(gradients.at(i), input.sizes()).to(input.scalar_type())
                               : Tensor());
  }
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("_scaled_dot_product_fused_attention_overrideable_backward",
               torch::CppFunction::makeFromBoxedFunction<&backward>());
}

}  // namespace
}  // namespace keel::aten
