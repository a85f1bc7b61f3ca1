// Cross entropy with a backward pass that never stores the gradient of the log-probabilities, which
// is as large as the logits and nearly all zeros.
//
// It saves what PyTorch's composite saves. Saving the logits instead would spare a write, but break
// programs that change them before the backward pass.
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/custom_function.h>

#include "aten/loss/nll.h"
#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Every class's number must be exact in fp32.
constexpr int64_t kMostClasses = int64_t{1} << 24;

// Transforms, subclasses and dispatch modes must see each of the composite's operators.
bool is_plain(const Tensor& tensor) {
  return !tensor.defined() ||
         (tensor.is_privateuseone() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
          !tensor._is_zerotensor() && !tensor.is_neg() && !at::isTensorSubclassLike(tensor) &&
          !tensor._fw_grad(/*level=*/0).defined());
}

struct Saved {
  Tensor log_probabilities;
  Tensor target;
  Tensor weight;
  Tensor total_weight;
  int64_t reduction;
  int64_t ignore_index;

  NllTargets targets() const {
    return {log_probabilities, target, weight, reduction, ignore_index};
  }
};

// Autocast leaves the log-probabilities in half precision, but takes the loss in fp32.
at::ScalarType loss_type(const Tensor& logits) {
  return at::autocast::is_autocast_enabled(at::kPrivateUse1) ? at::kFloat : logits.scalar_type();
}

Tensor loss_of(const Saved& saved) {
  const Tensor& scores = saved.log_probabilities;
  const c10::DeviceGuard guard(scores.device());
  const NllTargets targets = saved.targets();
  const bool reduces = saved.reduction != at::Reduction::None;
  Tensor loss = saved.total_weight.new_empty(reduces ? at::IntArrayRef() : saved.target.sizes());
  ops::nll_loss(stream_of(scores), targets.problem(), targets.view_of_scores(scores),
                targets.view_of_loss(loss), view_of(saved.total_weight));
  return loss;
}

Tensor fused_backward(const Tensor& grad_loss, const Saved& saved) {
  const Tensor& scores = saved.log_probabilities;
  const c10::DeviceGuard guard(scores.device());
  const NllTargets targets = saved.targets();
  const Tensor gradient = grad_loss.contiguous();
  const Tensor classes = at::arange(scores.size(1), scores.options().dtype(at::kFloat));
  const Tensor grad_logits = scores.new_empty(scores.sizes());
  ops::cross_entropy_backward(stream_of(scores), targets.problem(), targets.view_of_loss(gradient),
                              view_of(saved.total_weight), targets.view_of_scores(scores),
                              view_of(classes), targets.view_of_scores(grad_logits));
  return grad_logits;
}

// The composite's own steps, which can be differentiated again.
Tensor composite_backward(const Tensor& grad_loss, Tensor grad_scores, const Saved& saved) {
  const Tensor& scores = saved.log_probabilities;
  if (grad_loss.defined()) {
    const Tensor from_loss =
        at::nll_loss_backward(grad_loss, scores.to(grad_loss.dtype()), saved.target, saved.weight,
                              saved.reduction, saved.ignore_index, saved.total_weight)
            .to(scores.dtype());
    grad_scores = grad_scores.defined() ? grad_scores + from_loss : from_loss;
  }
  if (!grad_scores.defined()) return {};
  return at::_log_softmax_backward_data(grad_scores, scores, 1, scores.scalar_type());
}

// The log-probabilities are a second output, so that a double backward pass can reach the logits
// through them.
struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static variable_list forward(AutogradContext* context, const Tensor& logits, const Tensor& target,
                               const std::optional<Tensor>& weight, int64_t reduction,
                               int64_t ignore_index) {
    const Saved saved{.log_probabilities = at::_log_softmax(logits, 1, false),
                      .target = target,
                      .weight = weight.value_or(Tensor()),
                      .total_weight = logits.new_empty({}, loss_type(logits)),
                      .reduction = reduction,
                      .ignore_index = ignore_index};
    const Tensor loss = translated([&] { return loss_of(saved); });
    context->set_materialize_grads(false);
    context->save_for_backward({saved.log_probabilities, target, saved.weight, saved.total_weight});
    context->saved_data["reduction"] = reduction;
    context->saved_data["ignore_index"] = ignore_index;
    return {loss, saved.log_probabilities};
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list tensors = context->get_saved_variables();
    const Saved saved{.log_probabilities = tensors[0].contiguous(),
                      .target = tensors[1],
                      .weight = tensors[2],
                      .total_weight = tensors[3],
                      .reduction = context->saved_data["reduction"].toInt(),
                      .ignore_index = context->saved_data["ignore_index"].toInt()};
    const Tensor& grad_loss = gradients[0];
    const bool fuses = grad_loss.defined() && !gradients[1].defined() &&
                       !at::GradMode::is_enabled() && is_plain(grad_loss) &&
                       std::ranges::all_of(tensors, is_plain);
    const Tensor grad_logits = fuses ? translated([&] { return fused_backward(grad_loss, saved); })
                                     : composite_backward(grad_loss, gradients[1], saved);
    return {grad_logits, {}, {}, {}, {}};
  }
};

// Whatever is unusual or wrong goes to the composite, which also has the error messages.
bool can_fuse(const Tensor& logits, const Tensor& target, const Tensor& weight) {
  if (!is_plain(logits) || !is_plain(target) || !is_plain(weight)) return false;
  if (!logits.requires_grad() || !at::GradMode::is_enabled()) return false;
  const at::ScalarType type = logits.scalar_type();
  const bool logits_fit = (type == at::kFloat || type == at::kHalf || type == at::kBFloat16) &&
                          logits.dim() == 2 && logits.size(1) <= kMostClasses &&
                          logits.numel() <= std::numeric_limits<uint32_t>::max();
  const auto spans = [&](const Tensor& vector, int64_t dim, at::ScalarType expected) {
    return vector.dim() == 1 && vector.size(0) == logits.size(dim) &&
           vector.scalar_type() == expected && vector.device() == logits.device() &&
           !vector.requires_grad();
  };
  return logits_fit && spans(target, 0, at::kLong) &&
         (!weight.defined() || spans(weight, 1, loss_type(logits)));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const std::optional<Tensor>& weight, int64_t reduction,
                     c10::SymInt ignore_index, double label_smoothing) {
  const std::optional<int64_t> ignored = ignore_index.maybe_as_int();
  if (label_smoothing == 0 && ignored && can_fuse(logits, target, weight.value_or(Tensor()))) {
    return CrossEntropy::apply(logits, target, weight, reduction, *ignored)[0];
  }
  return at::native::cross_entropy_loss_symint(logits, target, weight, reduction,
                                               std::move(ignore_index), label_smoothing);
}

// The two fused steps as operators, for torch.compile's traces.
std::tuple<Tensor, Tensor> traced_loss(const Tensor& scores, const Tensor& target,
                                       const std::optional<Tensor>& weight, int64_t reduction,
                                       int64_t ignore_index, at::ScalarType type) {
  const Tensor total_weight = scores.new_empty({}, type);
  return {loss_of({scores.contiguous(), target, weight.value_or(Tensor()), total_weight, reduction,
                   ignore_index}),
          total_weight};
}

Tensor traced_backward(const Tensor& grad_loss, const Tensor& scores, const Tensor& target,
                       const std::optional<Tensor>& weight, const Tensor& total_weight,
                       int64_t reduction, int64_t ignore_index) {
  return fused_backward(grad_loss, {scores.contiguous(), target, weight.value_or(Tensor()),
                                    total_weight, reduction, ignore_index});
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(keel, library) {
  library.def(
      "_nll_loss(Tensor scores, Tensor target, Tensor? weight, int reduction, int ignore_index, "
      "ScalarType dtype) -> (Tensor, Tensor)");
  library.def(
      "_cross_entropy_backward(Tensor grad_loss, Tensor scores, Tensor target, Tensor? weight, "
      "Tensor total_weight, int reduction, int ignore_index) -> Tensor");
}

TORCH_LIBRARY_IMPL(keel, PrivateUse1, library) {
  add_operator(library, "keel::_nll_loss", traced_loss);
  add_operator(library, "keel::_cross_entropy_backward", traced_backward);
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("cross_entropy_loss", cross_entropy);
}

}  // namespace keel::aten
