// Cross entropy in one pass over the logits each way. It stores neither the log-probabilities nor
// their gradient.
//
// It keeps a copy of the logits, since a program may change them before the backward pass. Where
// they come from a cast, only that copy gets memory.
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/custom_function.h>

#include "aten/common/plain.h"
#include "aten/loss/nll.h"
#include "aten/reduce/shared.h"
#include "runtime/reach.h"

namespace keel::aten {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Saved {
  Tensor logits;
  Tensor shifts;
  Tensor target;
  Tensor weight;
  Tensor total_weight;
  int64_t reduction;
  int64_t ignore_index;

  NllTargets targets() const { return {logits, target, weight, reduction, ignore_index}; }
  ops::LogProbabilities log_probabilities() const {
    return {view_of(logits).unsqueeze(2), view_of(shifts)};
  }
};

// Autocast leaves the log-probabilities in half precision, but takes the loss in fp32.
at::ScalarType loss_type(const Tensor& logits) {
  return at::autocast::is_autocast_enabled(at::kPrivateUse1) ? at::kFloat : logits.scalar_type();
}

// The loss, and then the logits' copy, the shifts and the total weight.
std::tuple<Tensor, Tensor, Tensor, Tensor> fused_forward(const Tensor& logits, const Tensor& target,
                                                         const std::optional<Tensor>& weight,
                                                         int64_t reduction, int64_t ignore_index,
                                                         at::ScalarType type) {
  const c10::DeviceGuard guard(logits.device());
  const Saved saved{.logits = logits.new_empty(logits.sizes()),
                    .shifts = logits.new_empty({2, logits.size(0)}, at::kFloat),
                    .target = target,
                    .weight = weight.value_or(Tensor()),
                    .total_weight = logits.new_empty({}, type),
                    .reduction = reduction,
                    .ignore_index = ignore_index};
  const NllTargets targets = saved.targets();
  const bool reduces = reduction != at::Reduction::None;
  const Tensor loss = saved.total_weight.new_empty(reduces ? at::IntArrayRef() : target.sizes());
  ops::cross_entropy(stream_of(logits), targets.problem(), targets.view_of_scores(logits),
                     saved.log_probabilities(), targets.view_of_loss(loss),
                     view_of(saved.total_weight));
  return {loss, saved.logits, saved.shifts, saved.total_weight};
}

Tensor fused_backward(const Tensor& grad_loss, const Saved& saved) {
  const Tensor& logits = saved.logits;
  const c10::DeviceGuard guard(logits.device());
  const NllTargets targets = saved.targets();
  const Tensor gradient = grad_loss.contiguous();
  const Tensor classes = at::arange(logits.size(1), logits.options().dtype(at::kFloat));
  const Tensor grad_logits = logits.new_empty(logits.sizes());
  ops::cross_entropy_backward(stream_of(logits), targets.problem(), targets.view_of_loss(gradient),
                              view_of(saved.total_weight), saved.log_probabilities(),
                              view_of(classes), targets.view_of_scores(grad_logits));
  return grad_logits;
}

// The composite's own steps, which can be differentiated again.
Tensor composite_backward(const Tensor& grad_loss, const Saved& saved) {
  const Tensor scores = at::_log_softmax(saved.logits, 1, false);
  const Tensor grad_scores =
      at::nll_loss_backward(grad_loss, scores.to(grad_loss.dtype()), saved.target, saved.weight,
                            saved.reduction, saved.ignore_index, saved.total_weight);
  return at::_log_softmax_backward_data(grad_scores.to(scores.dtype()), scores, 1,
                                        scores.scalar_type());
}

// The copy is a second output, so that a double backward pass can reach the logits through it.
struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static variable_list forward(AutogradContext* context, const Tensor& logits, const Tensor& target,
                               const std::optional<Tensor>& weight, int64_t reduction,
                               int64_t ignore_index) {
    const auto [loss, copy, shifts, total_weight] = translated([&] {
      return fused_forward(logits, target, weight, reduction, ignore_index, loss_type(logits));
    });
    context->set_materialize_grads(false);
    context->save_for_backward({copy, shifts, target, weight.value_or(Tensor()), total_weight});
    context->saved_data["reduction"] = reduction;
    context->saved_data["ignore_index"] = ignore_index;
    return {loss, copy};
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const Tensor& grad_loss = gradients[0];
    const Tensor& grad_copy = gradients[1];
    if (!grad_loss.defined()) return {grad_copy, {}, {}, {}, {}};
    const variable_list tensors = context->get_saved_variables();
    const Saved saved{.logits = tensors[0],
                      .shifts = tensors[1].contiguous(),
                      .target = tensors[2],
                      .weight = tensors[3],
                      .total_weight = tensors[4],
                      .reduction = context->saved_data["reduction"].toInt(),
                      .ignore_index = context->saved_data["ignore_index"].toInt()};
    const bool fuses = !at::GradMode::is_enabled() && is_plain(grad_loss) &&
                       std::ranges::all_of(tensors, is_plain);
    const Tensor grad_logits = fuses ? translated([&] { return fused_backward(grad_loss, saved); })
                                     : composite_backward(grad_loss, saved);
    return {grad_copy.defined() ? grad_logits + grad_copy : grad_logits, {}, {}, {}, {}};
  }
};

// Whatever is unusual or wrong goes to the composite, which also has the error messages.
bool can_fuse(const Tensor& logits, const Tensor& target, const Tensor& weight) {
  if (!is_plain(logits) || !is_plain(target) || !is_plain(weight)) return false;
  if (!logits.requires_grad() || !at::GradMode::is_enabled()) return false;
  const bool logits_fit = is_real(logits.scalar_type()) && logits.dim() == 2 &&
                          logits.size(1) <= ops::kMaxFusedClasses &&
                          runtime::in_reach(View::contiguous({}, DType::F32, {logits.numel()}));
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

Tensor traced_backward(const Tensor& grad_loss, const Tensor& logits, const Tensor& shifts,
                       const Tensor& target, const std::optional<Tensor>& weight,
                       const Tensor& total_weight, int64_t reduction, int64_t ignore_index) {
  return fused_backward(grad_loss, {logits, shifts.contiguous(), target, weight.value_or(Tensor()),
                                    total_weight, reduction, ignore_index});
}

void in_place(const Tensor& logits, const Tensor& losses, const Tensor& target,
              const std::optional<Tensor>& share, int64_t classes, int64_t ignore_index,
              double scale, std::optional<double> cap) {
  const auto has_each_row = [&](const Tensor& vector, at::ScalarType type) {
    return vector.dim() == 1 && vector.size(0) == logits.size(0) && vector.scalar_type() == type;
  };
  TORCH_CHECK(logits.dim() == 2 && logits.is_contiguous() && is_real(logits.scalar_type()) &&
                  classes > 0 && classes <= logits.size(1) && has_each_row(target, at::kLong) &&
                  has_each_row(losses, at::kFloat) && losses.is_contiguous() &&
                  (!share || (share->numel() == 1 && share->scalar_type() == at::kFloat)),
              "keel: cross entropy in place needs dense rows of logits, a target and a loss for "
              "each, and one share, but got logits ",
              logits.sizes(), " and targets ", target.sizes());
  const Tensor dense_target = target.contiguous();
  ops::cross_entropy_in_place(stream_of(logits), {view_of(logits), classes, scale, cap},
                              view_of(dense_target), ignore_index, optional_view_of(share),
                              view_of(losses));
}

}  // namespace

// For torch.compile: the two fused steps, and both at once for a chunk of a large head.
TORCH_LIBRARY_FRAGMENT(keel, library) {
  library.def(
      "_cross_entropy(Tensor logits, Tensor target, Tensor? weight, int reduction, "
      "int ignore_index, ScalarType dtype) -> (Tensor, Tensor, Tensor, Tensor)");
  library.def(
      "_cross_entropy_backward(Tensor grad_loss, Tensor logits, Tensor shifts, Tensor target, "
      "Tensor? weight, Tensor total_weight, int reduction, int ignore_index) -> Tensor");
  library.def(
      "_cross_entropy_in_place(Tensor(a!) logits, Tensor(b!) losses, Tensor target, Tensor? share, "
      "int classes, int ignore_index, float scale, float? cap=None) -> ()");
}

TORCH_LIBRARY_IMPL(keel, PrivateUse1, library) {
  add_operator(library, "keel::_cross_entropy", fused_forward);
  add_operator(library, "keel::_cross_entropy_backward", traced_backward);
  add_operator(library, "keel::_cross_entropy_in_place", in_place, {.any_dtype = true});
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("cross_entropy_loss", cross_entropy);
}

}  // namespace keel::aten
