// For each frame and state, the log-probability of all paths that lead there (alpha). Without a
// loss to write, that of all paths from there to the end (beta): the same recursion, with frames
// and states reversed. A workgroup takes one sequence, a frame at a time.
#include "ops/loss/ctc.glsl"

struct Args {
  Problem problem;
  Address table;
  Address loss;
};
#include "codegen/glsl/arguments.glsl"

// Threads read what others wrote for the frame before.
layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer Cell { float value; };

uint batch_index;
Sequence sequence;

// Turns a place in the recursion into a frame or a state. Padding stays at the end.
uint oriented(uint place, uint count) {
  return args.loss == 0 && place < count ? count - 1 - place : place;
}

Cell cell(uint step, uint place) {
  const uint row = batch_index * args.problem.time + oriented(step, sequence.frames);
  return Cell(
      ADVANCE(f32, args.table, row * args.problem.states + oriented(place, sequence.states)));
}

uint class_at(uint place) {
  return class_of(args.problem, sequence, oriented(place, sequence.states));
}

float paths_to(uint step, uint place) {
  const uint own_class = class_at(place);
  const uint frame = oriented(step, sequence.frames) * args.problem.batch + batch_index;
  const float own =
      load_f32(args.problem.log_probabilities, frame * args.problem.classes + own_class);
  if (step == 0) return place < 2 ? own : -INF;
  const bool may_skip = place > 1 && class_at(place - 2) != own_class;
  return own + log_sum(cell(step - 1, place).value,
                       place > 0 ? cell(step - 1, place - 1).value : -INF,
                       may_skip ? cell(step - 1, place - 2).value : -INF);
}

float loss_of_sequence() {
  // The places are clamped because a driver may make these loads even where they are not needed.
  const uint last = max(sequence.frames, 1) - 1;
  const float on_blank = cell(last, sequence.states - 1).value;
  const float on_label = cell(last, max(sequence.states, 2) - 2).value;
  if (sequence.frames == 0) return sequence.states == 1 ? 0.0 : INF;
  return -log_sum(on_blank, sequence.states > 1 ? on_label : -INF, -INF);
}

void run(uint group) {
  batch_index = group;
  sequence = sequence_of(args.problem, group);
  for (uint step = 0; step < args.problem.time; ++step) {
    for (uint place = THREAD; place < args.problem.states; place += WORKGROUP_SIZE) {
      const bool inside = step < sequence.frames && place < sequence.states;
      const float value = inside ? paths_to(step, place) : -INF;
      cell(step, place).value = value;
    }
    memoryBarrierBuffer();
    barrier();
  }
  if (THREAD == 0 && args.loss != 0) store_f32(args.loss, group, loss_of_sequence());
}
