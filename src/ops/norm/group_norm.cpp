#include "ops/norm/norm.h"
#include "ops/reduce/reduce.h"

namespace keel::ops {
namespace {

// [batch, groups, channels of a group, places]
View grouped(const View& view, int64_t groups) {
  View split = view.unsqueeze(1);
  split.sizes[1] = groups;
  split.sizes[2] = view.sizes[1] / groups;
  split.strides[1] = split.sizes[2] * split.strides[2];
  return split;
}

void sum_over_batch(runtime::Stream& stream, const View& sums, const std::optional<View>& total) {
  if (total) reduce(stream, Reduction::Sum, sums, total->unsqueeze(0));
}

}  // namespace

void group_norm(runtime::Stream& stream, const View& input, int64_t groups, const Affine& affine,
                double epsilon, const Statistics& statistics, const View& output) {
  const View x = grouped(input, groups);
  const bool channels_last = x.strides[2] < x.strides[3];
  gather_statistics(stream, channels_last ? x.transpose(2, 3) : x, 2, statistics, epsilon);
  normalize(stream, x, statistics, {x.sizes[0], groups, 1, 1}, affine, {1, groups, x.sizes[2], 1},
            grouped(output, groups));
}

void group_norm_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                         int64_t groups, const Statistics& statistics,
                         const std::optional<View>& weight, const NormGradients& gradients) {
  const View x = grouped(input, groups);
  const int64_t batch = x.sizes[0];
  const int64_t members = x.sizes[2];
  const runtime::Scratch weight_sums = stream.scratch(DType::F32, {batch, input.sizes[1]});
  const runtime::Scratch bias_sums = stream.scratch(DType::F32, {batch, input.sizes[1]});
  const runtime::Scratch factors = stream.scratch(DType::F32, {3, batch * groups, members});
  sum_gradients(stream, {.grad_output = grad_output,
                         .input = input,
                         .kept_rank = 2,
                         .statistics = statistics,
                         .results_per_statistic = members,
                         .sums = {.weight = weight_sums.view(), .bias = bias_sums.view()},
                         .factors = factors.view(),
                         .weight = weight});
  sum_over_batch(stream, weight_sums.view(), gradients.affine.weight);
  sum_over_batch(stream, bias_sums.view(), gradients.affine.bias);
  if (!gradients.input) return;

  const runtime::Scratch shared = stream.scratch(DType::F32, {2, batch * groups, 1});
  reduce(stream, Reduction::Sum, factors.view().narrow(0, 1, 2), shared.view());
  const Dims per_group{batch, groups, 1, 1};
  input_gradient(stream, grouped(grad_output, groups), x,
                 {.scale = spread_over(factors.view(), {batch, groups, members, 1}, x),
                  .slope = spread_over(shared.view().select(0, 0), per_group, x),
                  .offset = spread_over(shared.view().select(0, 1), per_group, x),
                  .mean = spread_over(*statistics.mean, per_group, x)},
                 grouped(*gradients.input, groups));
}

}  // namespace keel::ops
