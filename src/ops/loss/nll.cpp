#include "ops/loss/nll.h"

#include "gpu/capabilities.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/rows.h"
#include "ops/reduce/walk.h"
#include "runtime/reach.h"

namespace keel::ops {
namespace {

// As a map, the copy runs inside the reduction, and so does a cast of the logits before it.
constexpr codegen::Formula kKeep{.name = "keep_logits", .arity = 1, .real = "a"};
constexpr codegen::Formula kLogarithm{
    .name = "log_of_sum", .arity = 1, .real = "m_log(a)", .include = "codegen/glsl/math.glsl"};
constexpr codegen::Formula kShift{.name = "log_softmax", .arity = 3, .real = "(a - b) - c"};

// a is the log-probability, b the gradient at the target's, c the class and d the target. As a map
// it fuses with a cast of the gradient.
constexpr codegen::Formula kCrossEntropyBackward{.name = "cross_entropy_backward",
                                                 .arity = 4,
                                                 .real = "fma(-m_exp(a), b, c == d ? b : 0.0)",
                                                 .include = "codegen/glsl/math.glsl"};

// Appends the members of `struct Problem` that follow the scores' address.
void bind_problem(runtime::Launch& launch, const NllProblem& problem, const View& scores) {
  launch.reads(problem.target).reads(problem.weight).checks_indices("nll_loss");
  launch.i64(problem.ignore_index).divisor(scores.sizes[2]);
  for (const int64_t stride : scores.strides) launch.u32(stride);
  launch.u32(scores.sizes[1]).u32(static_cast<int64_t>(problem.reduction));
  launch.u32(type_code(problem.weight));
}

// Writes one element for each target, and leaves the others as they are.
void scatter_gradient(runtime::Stream& stream, const NllProblem& problem, const View& grad_loss,
                      const View& total_weight, const View& grad_scores, bool overwrites) {
  const int64_t samples = problem.target.numel();
  const int64_t size = reduction_workgroup_size(stream.capabilities());
  runtime::Launch launch = stream.launch(
      codegen::Variant("ops/loss/nll_backward.comp", size).dtype("X", problem.target.dtype));
  bind_problem(overwrites ? launch.writes(grad_scores) : launch.updates(grad_scores), problem,
               grad_scores);
  launch.reads(grad_loss).reads(total_weight);
  launch.u32(type_code(grad_scores)).u32(type_code(grad_loss)).u32(samples);
  const auto work = static_cast<double>(samples);
  launch.cost(work, 64 * work).dispatch(ceil_div(samples, size));
}

void reduce_scores(runtime::Stream& stream, const NllProblem& problem, const View& scores,
                   const std::optional<View>& shifts, const View& loss, const View& total_weight) {
  const bool reduces = problem.reduction != LossReduction::None;
  if (!reduces) stream.fill(total_weight, 0);
  const ReductionWalk walk(stream, problem.target, reduces ? 0 : problem.target.rank());
  const codegen::Variant variant("ops/loss/nll.comp", walk.workgroup_size());
  walk.launch(variant, {problem.target}, [&](runtime::Launch& launch) {
    bind_problem(launch.reads(scores), problem, scores);
    launch.writes(loss).writes(reduces ? std::optional(total_weight) : std::nullopt);
    launch.reads(shifts).u32(problem.target.numel()).u32(type_code(scores)).u32(type_code(loss));
  });
}

constexpr codegen::Formula kQuotient{
    .name = "mean_loss", .arity = 2, .real = "m_div(a, b)", .include = "codegen/glsl/math.glsl"};

bool needs_halves(const View& scores) { return scores.sizes[0] > 1 && !runtime::in_reach(scores); }

NllProblem half_of(NllProblem problem, runtime::Half half) {
  problem.target = half.of(problem.target, 0);
  return problem;
}

// That half's part of the losses or their gradients.
View losses_of(const NllProblem& problem, const View& losses, runtime::Half half) {
  if (problem.reduction != LossReduction::None) return losses;
  return half.of(View::contiguous(losses.data, losses.dtype, problem.target.sizes), 0);
}

void add_up_halves(runtime::Stream& stream, const NllProblem& problem, const View& scores,
                   const View& loss, const View& total_weight) {
  const runtime::Scratch parts = stream.scratch(DType::F32, {2, 2});  // of the loss and the weight
  for (const runtime::Half half : runtime::halves(scores.sizes[0])) {
    NllProblem part = half_of(problem, half);
    part.reduction = LossReduction::Sum;
    const View sums = parts.view().select(0, half.start == 0 ? 0 : 1);
    nll_loss(stream, part, half.of(scores, 0), sums.select(0, 0), sums.select(0, 1));
  }
  const runtime::Scratch totals = stream.scratch(DType::F32, {1, 2});
  reduce(stream, Reduction::Sum, parts.view(), totals.view());
  const auto total = [&](int64_t which) { return totals.view().select(1, which).select(0, 0); };
  const auto scalar = [](const View& view) { return View::contiguous(view.data, view.dtype, {}); };
  stream.copy(scalar(total_weight), total(1));
  if (problem.reduction == LossReduction::Sum) return stream.copy(scalar(loss), total(0));
  stream.map(kQuotient, DType::F32, scalar(loss), {total(0), total(1)});
}

// As [batch, 1, 1].
View shift_of(const LogProbabilities& kept, int64_t which) {
  return kept.shifts.select(0, which).unsqueeze(1).unsqueeze(2);
}

}  // namespace

void nll_loss(runtime::Stream& stream, const NllProblem& problem, const View& scores,
              const View& loss, const View& total_weight) {
  if (!needs_halves(scores)) {
    reduce_scores(stream, problem, scores, std::nullopt, loss, total_weight);
  } else if (problem.reduction != LossReduction::None) {
    add_up_halves(stream, problem, scores, loss, total_weight);
  } else {
    for (const runtime::Half half : runtime::halves(scores.sizes[0])) {
      nll_loss(stream, half_of(problem, half), half.of(scores, 0), losses_of(problem, loss, half),
               total_weight);
    }
  }
}

void cross_entropy(runtime::Stream& stream, const NllProblem& problem, const View& logits,
                   const LogProbabilities& kept, const View& loss, const View& total_weight) {
  const View sums = shift_of(kept, 1);
  stream.map(kKeep, DType::F32, kept.logits, {logits});
  reduce(stream, Reduction::SoftmaxSum, kept.logits, sums, {.second = shift_of(kept, 0)});
  stream.map(kLogarithm, DType::F32, sums, {sums});
  reduce_scores(stream, problem, kept.logits, kept.shifts, loss, total_weight);
}

void nll_loss_backward(runtime::Stream& stream, const NllProblem& problem, const View& grad_loss,
                       const View& total_weight, const View& grad_scores) {
  if (grad_scores.numel() == 0) return;
  if (needs_halves(grad_scores)) {
    for (const runtime::Half half : runtime::halves(grad_scores.sizes[0])) {
      nll_loss_backward(stream, half_of(problem, half), losses_of(problem, grad_loss, half),
                        total_weight, half.of(grad_scores, 0));
    }
    return;
  }
  stream.fill(grad_scores, 0);
  scatter_gradient(stream, problem, grad_loss, total_weight, grad_scores, false);
}

void cross_entropy_backward(runtime::Stream& stream, const NllProblem& problem,
                            const View& grad_loss, const View& total_weight,
                            const LogProbabilities& kept, const View& classes,
                            const View& grad_logits) {
  if (grad_logits.numel() == 0) return;
  const Dims& sizes = grad_logits.sizes;
  // All classes of a sample share one element, so the scatter needs no zeros around it.
  const runtime::Scratch scratch = stream.scratch(DType::F32, problem.target.sizes);
  const View at_target = scratch.view().unsqueeze(1).expand(sizes);
  scatter_gradient(stream, problem, grad_loss, total_weight, at_target, true);
  stream.map(kShift, DType::F32, grad_logits,
             {kept.logits, shift_of(kept, 0).expand(sizes), shift_of(kept, 1).expand(sizes)});
  stream.map(kCrossEntropyBackward, DType::F32, grad_logits,
             {grad_logits, at_target, classes.unsqueeze(1).expand(sizes),
              problem.target.unsqueeze(1).expand(sizes)});
}

void cross_entropy_in_place(runtime::Stream& stream, const ScaledLogits& logits, const View& target,
                            int64_t ignore_index, const std::optional<View>& share,
                            const View& losses) {
  const View& padded = logits.padded;
  if (padded.numel() == 0) return;
  if (needs_halves(padded)) {
    for (const runtime::Half half : runtime::halves(padded.sizes[0])) {
      ScaledLogits part = logits;
      part.padded = half.of(padded, 0);
      cross_entropy_in_place(stream, part, half.of(target, 0), ignore_index, share,
                             half.of(losses, 0));
    }
    return;
  }
  const Rows rows = Rows::streamed(stream.capabilities(), padded);
  runtime::Launch launch =
      stream.launch(rows.variant("ops/loss/cross_entropy_in_place.comp", {padded})
                        .dtype("X", padded.dtype)
                        .define("CAPPED", logits.cap.has_value()));
  bind_problem(share ? launch.updates(padded) : launch.reads(padded),
               {.target = target, .ignore_index = ignore_index},
               padded.narrow(1, 0, logits.classes).unsqueeze(2));
  launch.writes(losses).reads(share).f32(logits.scale).f32(logits.cap.value_or(1));
  rows.dispatch(launch);
}

}  // namespace keel::ops
