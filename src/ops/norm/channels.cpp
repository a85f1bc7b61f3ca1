#include "ops/norm/channels.h"

#include "ops/reduce/walk.h"

namespace keel::ops {
namespace {

using codegen::Formula;

constexpr Formula kNormalize{.name = "normalize", .arity = 5, .real = "fma(a - b, c * d, e)"};
constexpr Formula kInputGradient{
    .name = "normalize_backward", .arity = 6, .real = "fma(a, b, fma(c - d, e, f))"};

}  // namespace

void gather_statistics(runtime::Stream& stream, const View& layout, size_t kept_rank,
                       const Statistics& statistics, double epsilon, Spread spread,
                       const RunningStatistics& running) {
  if (statistics.rstd.numel() == 0) return;
  const ReductionWalk walk(stream, layout, kept_rank);
  const codegen::Variant variant("ops/norm/statistics.comp", walk.workgroup_size());
  walk.launch(variant, {layout}, [&](runtime::Launch& launch) {
    launch.reads(layout).writes(statistics.mean).writes(statistics.rstd);
    launch.updates(running.mean).updates(running.variance);
    launch.u32(type_code(running.mean ? running.mean : running.variance)).f32(running.momentum);
    launch.f32(epsilon).u32(static_cast<int64_t>(spread));
    launch.u32(layout.numel() / statistics.rstd.numel());
  });
}

View spread_over(const View& values, const Dims& sizes, const View& like) {
  return View::contiguous(values.data, values.dtype, sizes).expand(like.sizes);
}

runtime::Operand spread_or(const std::optional<View>& values, double absent, const Dims& sizes,
                           const View& like) {
  if (!values) return absent;
  return spread_over(*values, sizes, like);
}

void normalize(runtime::Stream& stream, const View& input, const Statistics& statistics,
               const Dims& statistics_sizes, const Affine& affine, const Dims& affine_sizes,
               const View& output) {
  stream.map(kNormalize, DType::F32, output,
             {input, spread_or(statistics.mean, 0, statistics_sizes, input),
              spread_over(statistics.rstd, statistics_sizes, input),
              spread_or(affine.weight, 1, affine_sizes, input),
              spread_or(affine.bias, -0.0, affine_sizes, input)});
}

void sum_gradients(runtime::Stream& stream, const GradientSums& job) {
  const ReductionWalk walk(stream, job.input, job.kept_rank);
  const int64_t statistics = job.statistics.rstd.numel();
  codegen::Variant variant("ops/norm/gradient_sums.comp", walk.workgroup_size());
  variant.define("BY_POSITION", job.statistics_by_position);
  const auto bind = [&](runtime::Launch& launch) {
    launch.reads(job.input);
    launch.reads(job.statistics.mean).reads(job.statistics.rstd).reads(job.weight);
    launch.writes(job.sums.weight).writes(job.sums.bias).writes(job.factors);
    launch.u32(type_code(job.weight))
        .u32(type_code(job.sums.weight ? job.sums.weight : job.sums.bias));
    launch.divisor(job.results_per_statistic).divisor(job.weight ? job.weight->numel() : 1);
    launch.u32(statistics * job.results_per_statistic);
    launch.u32(statistics == 0 ? 0 : job.input.numel() / statistics);
  };
  walk.launch(variant, {job.grad_output, job.input}, bind, ReductionWalk::Hooks{});
}

Factors Factors::of(const View& factors, const Statistics& statistics, const Dims& sizes,
                    const View& like) {
  return {.scale = spread_over(factors.select(0, 0), sizes, like),
          .slope = spread_over(factors.select(0, 1), sizes, like),
          .offset = spread_over(factors.select(0, 2), sizes, like),
          .mean = spread_or(statistics.mean, 0, sizes, like)};
}

void input_gradient(runtime::Stream& stream, const View& grad_output, const View& input,
                    const Factors& factors, const View& grad_input) {
  stream.map(kInputGradient, DType::F32, grad_input,
             {grad_output, factors.scale, input, factors.mean, factors.slope, factors.offset});
}

}  // namespace keel::ops
