// Batch norm and group norm.
#include "aten/norm/tensors.h"

namespace keel::aten {
namespace {

using FourTensors = std::tuple<Tensor, Tensor, Tensor, Tensor>;

// Computes the batch's statistics, and moves the running ones towards them.
Moments train_statistics(const Channels& channels, const OptionalTensor& running_mean,
                         const OptionalTensor& running_var, double momentum, double eps,
                         ops::Spread spread) {
  const Tensor& input = channels.input();
  TORCH_CHECK(input.numel() != 0, "input tensor must have at least one element, but got ",
              "input_sizes = ", input.sizes());
  const int64_t count = input.size(1);
  const Parameter mean(running_mean, count);
  const Parameter variance(running_var, count);
  Moments moments = Moments::empty(input, count);
  ops::batch_statistics(stream_of(input), channels.view_of(input), moments.views(count), eps,
                        spread,
                        {.mean = mean.view(), .variance = variance.view(), .momentum = momentum});
  mean.write_back();
  variance.write_back();
  return moments;
}

Moments eval_statistics(const Tensor& input, const OptionalTensor& running_mean,
                        const OptionalTensor& running_var, double eps) {
  const int64_t count = input.size(1);
  const Parameter variance(running_var, count);
  TORCH_CHECK(running_mean && running_mean->defined() && variance.view(),
              "running_mean and running_var must be defined in evaluation mode");
  Moments moments = Moments::saved(*running_mean, input.new_empty(count, at::kFloat));
  ops::inverse_deviation(stream_of(input), *variance.view(), eps, view_of(moments.rstd));
  return moments;
}

ThreeTensors batch_norm(const Tensor& input, const OptionalTensor& weight,
                        const OptionalTensor& bias, const OptionalTensor& running_mean,
                        const OptionalTensor& running_var, bool training, double momentum,
                        double eps) {
  const auto type = parameter_type("batch_norm", input, {weight, bias, running_mean, running_var});
  const Channels channels(input);
  const int64_t count = input.size(1);
  const Parameter scale(weight, count);
  const Parameter shift(bias, count);
  const Tensor output = channels.empty();
  const Moments moments = training ? train_statistics(channels, running_mean, running_var, momentum,
                                                      eps, ops::Spread::InverseOrZero)
                                   : eval_statistics(input, running_mean, running_var, eps);
  ops::batch_norm(stream_of(input), channels.view_of(channels.input()), moments.views(count),
                  {.weight = scale.view(), .bias = shift.view()}, channels.view_of(output));
  if (!training) return {output, input.new_empty(0, type), input.new_empty(0, type)};
  return {output, moments.mean.to(type), moments.rstd.to(type)};
}

ThreeTensors batch_norm_legit(const Tensor& input, const OptionalTensor& weight,
                              const OptionalTensor& bias, Tensor& running_mean, Tensor& running_var,
                              bool training, double momentum, double eps) {
  return batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps);
}

ThreeTensors batch_norm_without_running(const Tensor& input, const OptionalTensor& weight,
                                        const OptionalTensor& bias, bool training, double momentum,
                                        double eps) {
  return batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
}

// The last result is cuDNN's workspace.
FourTensors batch_norm_with_update(const Tensor& input, const OptionalTensor& weight,
                                   const OptionalTensor& bias, Tensor& running_mean,
                                   Tensor& running_var, double momentum, double eps) {
  return std::tuple_cat(
      batch_norm(input, weight, bias, running_mean, running_var, true, momentum, eps),
      std::tuple(input.new_empty(0, at::kByte)));
}

std::tuple<Tensor, Tensor> update_statistics(const Tensor& input,
                                             const OptionalTensor& running_mean,
                                             const OptionalTensor& running_var, double momentum) {
  const auto type = parameter_type("batch_norm_update_stats", input, {running_mean, running_var});
  const Moments moments = train_statistics(Channels(input), running_mean, running_var, momentum, 0,
                                           ops::Spread::Variance);
  return {moments.mean.to(type), moments.rstd.to(type)};
}

ThreeTensors batch_norm_backward(const Tensor& grad_output, const Tensor& input,
                                 const OptionalTensor& weight, const OptionalTensor& running_mean,
                                 const OptionalTensor& running_var, const OptionalTensor& save_mean,
                                 const OptionalTensor& save_invstd, bool training, double eps,
                                 std::array<bool, 3> mask) {
  const auto type =
      parameter_type("batch_norm_backward", input, {weight, running_mean, running_var});
  TORCH_CHECK(
      !training || (save_mean && save_mean->defined() && save_invstd && save_invstd->defined()),
      "save_mean and save_invstd must be defined in training mode");
  const Channels channels(input);
  const int64_t count = input.size(1);
  const Tensor gradient = channels.conform(grad_output);
  const Moments moments = training ? Moments::saved(*save_mean, *save_invstd)
                                   : eval_statistics(input, running_mean, running_var, eps);
  const Parameter scale(weight, count);
  const Tensor grad_input = mask[0] ? channels.empty() : Tensor();
  const AffineGradients affine(input, count, type, mask);
  ops::batch_norm_backward(stream_of(input), channels.view_of(gradient),
                           channels.view_of(channels.input()), moments.views(count), scale.view(),
                           training, {channels.view_if_defined(grad_input), affine.views()});
  return {grad_input, affine.weight, affine.bias};
}

ThreeTensors batch_norm_backward_with_reserve(
    const Tensor& grad_output, const Tensor& input, const Tensor& weight,
    const OptionalTensor& running_mean, const OptionalTensor& running_var,
    const OptionalTensor& save_mean, const OptionalTensor& save_invstd, bool update, double eps,
    std::array<bool, 3> mask, const Tensor& /*reserve*/) {
  return batch_norm_backward(grad_output, input, weight, running_mean, running_var, save_mean,
                             save_invstd, update, eps, mask);
}

void check_groups(const Tensor& input, int64_t batch, int64_t count, int64_t places,
                  int64_t groups) {
  TORCH_CHECK(groups > 0, "Expected num groups to be greater than 0, got ", groups);
  TORCH_CHECK(count % groups == 0, "Expected number of channels in input to be divisible by ",
              "num_groups, but got input of shape ", input.sizes(), " and num_groups=", groups);
  TORCH_CHECK(
      input.size(0) == batch && input.size(1) == count && input.numel() == batch * count * places,
      "Expected an input of ", batch, " samples, ", count, " channels and ", places,
      " places, but got one of size ", input.sizes());
}

ThreeTensors group_norm(const Tensor& input, const OptionalTensor& weight,
                        const OptionalTensor& bias, int64_t batch, int64_t count, int64_t places,
                        int64_t groups, double eps) {
  const auto type = parameter_type("group_norm", input, {weight, bias});
  const Channels channels(input);
  check_groups(input, batch, count, places, groups);
  const Parameter scale(weight, count);
  const Parameter shift(bias, count);
  const Tensor output = channels.empty();
  const Moments moments = Moments::empty(input, {batch, groups});
  ops::group_norm(stream_of(input), channels.view_of(channels.input()), groups,
                  {.weight = scale.view(), .bias = shift.view()}, eps,
                  moments.views(batch * groups), channels.view_of(output));
  return {output, moments.mean.to(type), moments.rstd.to(type)};
}

ThreeTensors group_norm_backward(const Tensor& grad_output, const Tensor& input, const Tensor& mean,
                                 const Tensor& rstd, const OptionalTensor& weight, int64_t batch,
                                 int64_t count, int64_t places, int64_t groups,
                                 std::array<bool, 3> mask) {
  const auto type =
      parameter_type("group_norm_backward", input, {weight && weight->defined() ? *weight : mean});
  const Channels channels(input);
  check_groups(input, batch, count, places, groups);
  const Tensor gradient = channels.conform(grad_output);
  const Moments moments = Moments::saved(mean, rstd);
  const Parameter scale(weight, count);
  const Tensor grad_input = mask[0] ? channels.empty() : Tensor();
  const AffineGradients affine(input, count, type, mask);
  ops::group_norm_backward(stream_of(input), channels.view_of(gradient),
                           channels.view_of(channels.input()), groups,
                           moments.views(batch * groups), scale.view(),
                           {channels.view_if_defined(grad_input), affine.views()});
  return {grad_input, affine.weight, affine.bias};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_with_copying_out<3>(library, "native_batch_norm", "native_batch_norm.out", batch_norm);
  add_with_copying_out<3>(library, "_native_batch_norm_legit", "_native_batch_norm_legit.out",
                          batch_norm_legit);
  add_with_copying_out<3>(library, "_native_batch_norm_legit.no_stats",
                          "_native_batch_norm_legit.no_stats_out", batch_norm_without_running);
  add_with_copying_out<4>(library, "_batch_norm_with_update", "_batch_norm_with_update.out",
                          batch_norm_with_update);
  add_operator(library, "batch_norm_update_stats", update_statistics);
  add_operator(library, "native_batch_norm_backward", batch_norm_backward);
  add_operator(library, "batch_norm_backward", batch_norm_backward_with_reserve);
  add_operator(library, "native_group_norm", group_norm);
  add_operator(library, "native_group_norm_backward", group_norm_backward);
}

}  // namespace keel::aten
