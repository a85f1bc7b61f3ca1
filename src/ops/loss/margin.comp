// The multi-label margin loss, with a thread for each class of each sample. There is a hinge,
// max(0, 1 - label's score + other's score), for each listed label and each class that is not one.

struct Args {
  Address scores;
  Address labels;
  Address fault;
  uint count;
  uint classes;
  Address is_label;
  Address result;
};
#include "codegen/glsl/arguments.glsl"

float hinge(float label_score, float other_score) {
  const float value = 1.0 - label_score + other_score;
  return value > 0.0 ? value : 0.0;
}

// The other classes whose hinge with this label is active.
uint active_others(uint row, float label_score) {
  uint total = 0;
  for (uint other = row; other < row + args.classes; ++other) {
    const bool active_hinge = hinge(label_score, load_f32(args.scores, other)) > 0.0;
    total += uint(active_hinge && load_f32(args.is_label, other) == 0.0);
  }
  return total;
}

void run(uint group) {
  const uint index = group * WORKGROUP_SIZE + THREAD;
  if (index >= args.count) return;
  const uint own_class = index % args.classes;
  const uint row = index - own_class;
  const int64_t own_label = load_i64(args.labels, index);
  if (own_label < -1 || own_label >= int64_t(args.classes)) {
    report_bad_index(args.fault, own_label, int64_t(args.classes));
  }

  const float score = load_f32(args.scores, index);
  uint mentions = 0;
  float total = 0.0;
  for (uint i = 0; i < args.classes; ++i) {
    const int64_t label = load_i64(args.labels, row + i);
    if (uint64_t(label) >= uint64_t(args.classes)) break;
    mentions += uint(uint(label) == own_class);
    const float value = hinge(load_f32(args.scores, row + uint(label)), score);
    total += BACKWARD != 0 ? float(value > 0.0) : value;
  }
#if BACKWARD
  if (mentions != 0) total = -float(mentions) * float(active_others(row, score));
#else
  if (mentions != 0) total = 0.0;
  store_f32(args.is_label, index, float(mentions != 0));
#endif
  store_f32(args.result, index, total);
}
