#include "ops/loss/ctc.h"

#include <optional>

#include "gpu/capabilities.h"
#include "ops/reduce/walk.h"

namespace keel::ops {
namespace {

// Starts a kernel with its `struct Problem`.
runtime::Launch start(runtime::Stream& stream, const char* shader, const CtcProblem& problem,
                      const View& table) {
  to_u32(problem.log_probabilities.numel());
  to_u32(table.numel());
  runtime::Launch launch =
      stream.launch(codegen::Variant(shader, reduction_workgroup_size(stream.capabilities())));
  launch.reads(problem.log_probabilities).reads(problem.labels).reads(problem.sequences);
  launch.checks_indices("ctc_loss");
  for (const int64_t size : problem.log_probabilities.sizes) launch.u32(size);
  launch.u32(table.sizes[2]).i64(problem.blank);
  return launch;
}

// Without a loss to write, it fills the table from the end of each sequence.
void fill_table(runtime::Stream& stream, const CtcProblem& problem, const View& table,
                const std::optional<View>& loss) {
  start(stream, "ops/loss/ctc_paths.comp", problem, table)
      .writes(table)
      .writes(loss)
      .cost(200.0 * static_cast<double>(table.numel()))
      .dispatch(table.sizes[0]);
}

}  // namespace

void ctc_loss(runtime::Stream& stream, const CtcProblem& problem, const View& loss,
              const View& log_alpha) {
  fill_table(stream, problem, log_alpha, loss);
}

void ctc_loss_backward(runtime::Stream& stream, const CtcProblem& problem, const View& grad_loss,
                       const View& loss, const View& log_alpha, bool zero_infinity,
                       const View& gradient) {
  const runtime::Scratch log_beta = stream.scratch(DType::F32, log_alpha.sizes);
  fill_table(stream, problem, log_beta.view(), std::nullopt);
  start(stream, "ops/loss/ctc_gradient.comp", problem, log_alpha)
      .reads(log_alpha)
      .reads(log_beta.view())
      .reads(loss)
      .reads(grad_loss)
      .writes(gradient)
      .u32(zero_infinity)
      .cost(4.0 * static_cast<double>(gradient.numel()) * static_cast<double>(log_alpha.sizes[2]))
      .dispatch(ceil_div(gradient.numel(), reduction_workgroup_size(stream.capabilities())));
}

}  // namespace keel::ops
