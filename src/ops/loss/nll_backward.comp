// Writes the gradient of each sample's score at its target, which has type X. A sample that does
// not count gets a zero at class 0.
#include "ops/loss/nll.glsl"

struct Args {
  Problem problem;
  Address grad_loss;
  Address total_weight;
  uint scores_type;
  uint loss_type;
  uint samples;
};
#include "codegen/glsl/arguments.glsl"

void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  if (index >= args.samples) return;
  const int64_t target = int64_t(LOAD(X, args.problem.target, index));
  const uint reduction = args.problem.reduction;
  float gradient = -load_real(args.grad_loss, args.loss_type, reduction == kNone ? index : 0);
  if (reduction == kMean)
    gradient = m_div(gradient, load_real(args.total_weight, args.loss_type, 0));

  const bool counted = counts(args.problem, target);
  const uint class_index = counted ? uint(target) : 0;
  store_typed(args.problem.scores, args.scores_type, offset_of(args.problem, index, class_index),
              counted ? gradient * weight_of(args.problem, class_index) : 0.0);
}
