#include "aten/loss/nll.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/nll_loss_backward_meta.h>
#include <ATen/ops/nll_loss_forward_meta.h>

#include "aten/common/structured.h"
#include "aten/reduce/shared.h"

namespace keel::aten {

NllTargets::NllTargets(const Tensor& scores, const Tensor& target,
                       const std::optional<Tensor>& weight, int64_t reduction, int64_t ignore_index)
    : target_(target.contiguous()), weight_(contiguous_or_undefined(weight)) {
  check_floating("nll_loss", scores);
  if (target.scalar_type() != at::kByte) check_scalar_type(target, at::kLong);
  const bool batched = scores.dim() > 1;
  int64_t places = 1;
  for (int64_t dim = 2; dim < scores.dim(); ++dim) places *= scores.size(dim);
  problem_.target = shaped(target_, {batched ? scores.size(0) : 1, places});
  problem_.weight = shaped_if_defined(weight_, {scores.size(batched ? 1 : 0)});
  problem_.ignore_index = ignore_index;
  // PyTorch reports the weight of a single sample even when it is not asked to reduce.
  problem_.reduction = reduction == at::Reduction::Mean              ? ops::LossReduction::Mean
                       : reduction == at::Reduction::None && batched ? ops::LossReduction::None
                                                                     : ops::LossReduction::Sum;
}

View NllTargets::view_of_scores(const Tensor& tensor) const {
  if (tensor.dim() > 2) {
    return view_of(tensor.view({tensor.size(0), tensor.size(1), problem_.target.sizes[1]}));
  }
  const View view = view_of(tensor);
  return (view.rank() == 1 ? view.unsqueeze(0) : view).unsqueeze(2);
}

View NllTargets::view_of_loss(const Tensor& tensor) const {
  return shaped(tensor,
                problem_.reduction == ops::LossReduction::None ? problem_.target.sizes : Dims());
}

namespace {

void nll_loss(const Tensor& self, const Tensor& target, const std::optional<Tensor>& weight,
              int64_t reduction, int64_t ignore_index, const Tensor& loss,
              const Tensor& total_weight) {
  const NllTargets targets(self, target, weight, reduction, ignore_index);
  check_scalar_type(weight.value_or(Tensor()), self.scalar_type());
  const DenseOutput dense(loss);
  ops::nll_loss(stream_of(self), targets.problem(), targets.view_of_scores(self),
                targets.view_of_loss(dense.tensor()), view_of(total_weight));
  dense.finish();
}

void nll_loss_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                       const std::optional<Tensor>& weight, int64_t reduction, int64_t ignore_index,
                       const Tensor& total_weight, const Tensor& grad_input) {
  const NllTargets targets(self, target, weight, reduction, ignore_index);
  check_scalar_type(weight.value_or(Tensor()), self.scalar_type());
  check_scalar_type(grad_output, self.scalar_type());
  check_scalar_type(total_weight, self.scalar_type());
  const Tensor gradient = grad_output.contiguous();
  ops::nll_loss_backward(stream_of(self), targets.problem(), targets.view_of_loss(gradient),
                         shaped(total_weight, {}), targets.view_of_scores(grad_input));
}

void check_spatial(const Tensor& self, const Tensor& target, const std::optional<Tensor>& weight) {
  TORCH_CHECK(target.dim() == 3, "only batches of spatial targets supported (3D tensors) but got ",
              "targets of dimension: ", target.dim());
  TORCH_CHECK(self.dim() == 4, "only batches of spatial inputs supported (4D tensors), but got ",
              "input of dimension: ", self.dim());
  TORCH_CHECK(!weight || !weight->defined() || weight->numel() == self.size(1),
              "weight tensor should be defined either for all or no classes");
  TORCH_CHECK(self.size(0) == target.size(0) && self.sizes().slice(2) == target.sizes().slice(1),
              "size mismatch (got input: ", self.sizes(), " , target: ", target.sizes());
}

std::tuple<Tensor, Tensor> nll_loss2d(const Tensor& self, const Tensor& target,
                                      const std::optional<Tensor>& weight, int64_t reduction,
                                      int64_t ignore_index) {
  check_spatial(self, target, weight);
  const Tensor loss =
      self.new_empty(reduction == at::Reduction::None ? target.sizes() : at::IntArrayRef());
  const Tensor total_weight = self.new_empty({});
  nll_loss(self.flatten(2), target, weight, reduction, ignore_index, loss, total_weight);
  return {loss, total_weight};
}

Tensor nll_loss2d_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                           const std::optional<Tensor>& weight, int64_t reduction,
                           int64_t ignore_index, const Tensor& total_weight) {
  check_spatial(self, target, weight);
  TORCH_CHECK(reduction != at::Reduction::None || grad_output.sizes() == target.sizes(),
              "size mismatch (got grad_output: ", grad_output.sizes(), " target: ", target.sizes());
  const Tensor grad_input = self.new_empty(self.sizes());
  nll_loss_backward(grad_output, self, target, weight, reduction, ignore_index, total_weight,
                    grad_input);
  return grad_input;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured_nll_loss_forward, 2>(
      library, {.functional = "nll_loss_forward", .out = "nll_loss_forward.output"}, nll_loss);
  add_structured<at::meta::structured_nll_loss_backward>(
      library, {.functional = "nll_loss_backward", .out = "nll_loss_backward.grad_input"},
      nll_loss_backward);
  add_with_copying_out<2>(library, "nll_loss2d_forward", "nll_loss2d_forward.output", nll_loss2d);
  add_with_copying_out(library, "nll_loss2d_backward", "nll_loss2d_backward.grad_input",
                       nll_loss2d_backward);
}

}  // namespace keel::aten
