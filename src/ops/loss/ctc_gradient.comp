// The gradient of the CTC loss, with a thread for each class of each frame. As in PyTorch, it is
// the gradient of the logits that the log-probabilities came from.
#include "ops/loss/ctc.glsl"

struct Args {
  Problem problem;
  Address log_alpha;
  Address log_beta;
  Address loss;
  Address grad_loss;
  Address gradient;
  uint zero_infinity;
};
#include "codegen/glsl/arguments.glsl"

// The logarithm of the sum of alpha * beta over the states of one class.
float paths_through(Sequence sequence, uint row, uint own_class) {
  const bool is_blank = own_class == uint(args.problem.blank);
  float total = -INF;
  for (uint state = is_blank ? 0 : 1; state < sequence.states; state += is_blank ? 1 : 2) {
    if (class_of(args.problem, sequence, state) != own_class) continue;
    const uint i = row * args.problem.states + state;
    total = log_sum(total, load_f32(args.log_alpha, i) + load_f32(args.log_beta, i), -INF);
  }
  return total;
}

void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  const uint own_class = index % args.problem.classes;
  const uint batch_index = index / args.problem.classes % args.problem.batch;
  const uint frame = index / args.problem.classes / args.problem.batch;
  if (frame >= args.problem.time) return;

  const Sequence sequence = sequence_of(args.problem, batch_index);
  const float loss = load_f32(args.loss, batch_index);
  float gradient = 0.0;
  if (frame < sequence.frames && (args.zero_infinity == 0 || loss != INF)) {
    const float own = load_f32(args.problem.log_probabilities, index);
    const float paths = paths_through(sequence, batch_index * args.problem.time + frame, own_class);
    gradient = (m_exp(own) - m_exp(paths + loss - own)) * load_f32(args.grad_loss, batch_index);
  }
  store_f32(args.gradient, index, gradient);
}
