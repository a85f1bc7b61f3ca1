#include "ops/norm/norm.h"

namespace keel::ops {
namespace {

using codegen::Formula;

constexpr Formula kInverseDeviation{.name = "inverse_deviation",
                                    .arity = 2,
                                    .real = "m_rsqrt(a + b)",
                                    .include = "codegen/glsl/math.glsl"};
constexpr Formula kRescale{.name = "rescale", .arity = 3, .real = "a * (b * c)"};

Dims per_channel(const View& input) { return {1, input.sizes[1], 1}; }

}  // namespace

void batch_statistics(runtime::Stream& stream, const View& input, const Statistics& statistics,
                      double epsilon, Spread spread, const RunningStatistics& running) {
  gather_statistics(stream, input.transpose(0, 1), 1, statistics, epsilon, spread, running);
}

void inverse_deviation(runtime::Stream& stream, const View& variance, double epsilon,
                       const View& rstd) {
  stream.map(kInverseDeviation, DType::F32, rstd, {variance, epsilon});
}

void batch_norm(runtime::Stream& stream, const View& input, const Statistics& statistics,
                const Affine& affine, const View& output) {
  normalize(stream, input, statistics, per_channel(input), affine, per_channel(input), output);
}

void batch_norm_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                         const Statistics& statistics, const std::optional<View>& weight,
                         bool training, const NormGradients& gradients) {
  const Dims sizes = per_channel(input);
  std::optional<runtime::Scratch> factors;
  if (training && gradients.input) factors = stream.scratch(DType::F32, {3, sizes[1]});
  if (factors || gradients.affine.weight || gradients.affine.bias) {
    sum_gradients(stream, {.grad_output = grad_output.transpose(0, 1),
                           .input = input.transpose(0, 1),
                           .statistics = statistics,
                           .sums = gradients.affine,
                           .factors = factors ? std::optional(factors->view()) : std::nullopt,
                           .weight = weight});
  }
  if (factors) {
    input_gradient(stream, grad_output, input,
                   Factors::of(factors->view(), statistics, sizes, input), *gradients.input);
  } else if (gradients.input) {
    stream.map(kRescale, DType::F32, *gradients.input,
               {grad_output, spread_over(statistics.rstd, sizes, input),
                spread_or(weight, 1, sizes, input)});
  }
}

}  // namespace keel::ops
