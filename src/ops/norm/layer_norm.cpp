#include "gpu/capabilities.h"
#include "ops/norm/norm.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/rows.h"

namespace keel::ops {
namespace {

constexpr codegen::Formula kWeighted{.name = "weighted_gradient", .arity = 2, .real = "a * b"};
// a is a row's norm, b its length, and c is epsilon.
constexpr codegen::Formula kInverseRms{.name = "inverse_rms",
                                       .arity = 3,
                                       .real = "m_rsqrt(m_div(a * a, b) + c)",
                                       .include = "codegen/glsl/math.glsl"};

std::optional<Rows> plan_rows(const runtime::Stream& stream, const View& input, int64_t arrays) {
  if (input.numel() == 0) return std::nullopt;
  return Rows::plan(stream.capabilities(), input.sizes[0], input.sizes[1], arrays);
}

void long_rows_statistics(runtime::Stream& stream, const View& input, const Statistics& statistics,
                          double epsilon) {
  if (statistics.mean) return gather_statistics(stream, input, 1, statistics, epsilon);
  const View rstd = View::contiguous(statistics.rstd.data, DType::F32, {input.sizes[0], 1});
  reduce(stream, Reduction::Norm, input, rstd);
  stream.map(kInverseRms, DType::F32, rstd, {rstd, input.sizes[1], epsilon});
}

// A row too long for registers is like a channel of batch norm, once its gradient is weighted.
void long_rows_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                        const Statistics& statistics, const std::optional<View>& weight,
                        const View& grad_input) {
  const runtime::Scratch weighted = stream.scratch(DType::F32, input.sizes);
  stream.map(kWeighted, DType::F32, weighted.view(),
             {grad_output, spread_or(weight, 1, {1, input.sizes[1]}, input)});
  std::optional<runtime::Scratch> widened;
  if (input.dtype != DType::F32) {
    widened = stream.scratch(DType::F32, input.sizes);
    stream.copy(widened->view(), input);
  }
  const runtime::Scratch factors = stream.scratch(DType::F32, {3, input.sizes[0]});
  sum_gradients(stream, {.grad_output = weighted.view(),
                         .input = widened ? widened->view() : input,
                         .statistics = statistics,
                         .factors = factors.view()});
  input_gradient(stream, weighted.view(), input,
                 Factors::of(factors.view(), statistics, {input.sizes[0], 1}, input), grad_input);
}

}  // namespace

void layer_norm(runtime::Stream& stream, const View& input, const Affine& affine, double epsilon,
                const Statistics& statistics, const View& output) {
  const auto rows = plan_rows(stream, input, 2);
  if (!rows) {
    long_rows_statistics(stream, input, statistics, epsilon);
    normalize(stream, input, statistics, {input.sizes[0], 1}, affine, {1, input.sizes[1]}, output);
    return;
  }
  runtime::Launch launch = stream.launch(
      rows->variant("ops/norm/layer_norm.comp", {input, affine.weight, affine.bias, output})
          .dtype("X", input.dtype)
          .dtype("W", affine.weight.value_or(affine.bias.value_or(input)).dtype));
  launch.reads(input).reads(affine.weight).reads(affine.bias);
  launch.writes(output).writes(statistics.mean).writes(statistics.rstd).f32(epsilon);
  rows->offer_fusion(launch, {input, affine.weight, affine.bias, output});
  rows->dispatch(launch);
}

void layer_norm_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                         const Statistics& statistics, const std::optional<View>& weight,
                         const NormGradients& gradients) {
  if (gradients.affine.weight || gradients.affine.bias) {
    sum_gradients(stream, {.grad_output = grad_output.transpose(0, 1),
                           .input = input.transpose(0, 1),
                           .statistics = statistics,
                           .statistics_by_position = true,
                           .sums = gradients.affine});
  }
  if (!gradients.input || input.numel() == 0) return;
  const auto rows = plan_rows(stream, input, 2);
  if (!rows) {
    long_rows_backward(stream, grad_output, input, statistics, weight, *gradients.input);
    return;
  }
  runtime::Launch launch =
      stream.launch(rows->variant("ops/norm/layer_norm_backward.comp",
                                  {grad_output, input, weight, gradients.input})
                        .dtype("X", input.dtype)
                        .dtype("W", weight.value_or(input).dtype));
  launch.reads(grad_output).reads(input).reads(weight);
  launch.reads(statistics.mean).reads(statistics.rstd).writes(gradients.input);
  rows->dispatch(launch);
}

}  // namespace keel::ops
