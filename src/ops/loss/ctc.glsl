// What the kernels of connectionist temporal classification share. The states of a sequence are its
// labels with a blank before, between and after them.
#include "codegen/glsl/math.glsl"

// The twin of start() in ctc.cpp.
struct Problem {
  Address log_probabilities;
  Address labels;
  Address sequences;
  Address fault;
  uint time;
  uint batch;
  uint classes;
  uint states;  // in a row of the table
  int64_t blank;
};

struct Sequence {
  uint frames;
  uint states;
  Address labels;
};

Sequence sequence_of(Problem problem, uint index) {
  const Address row = ADVANCE(i64, problem.sequences, 3 * index);
  return Sequence(uint(load_i64(row, 0)), 2 * uint(load_i64(row, 1)) + 1,
                  ADVANCE(i64, problem.labels, load_i64(row, 2)));
}

// A label out of range is reported, and counts as a blank.
uint class_of(Problem problem, Sequence sequence, uint state) {
  const int64_t label = state % 2 == 0 ? problem.blank : load_i64(sequence.labels, state / 2);
  if (uint64_t(label) < uint64_t(problem.classes)) return uint(label);
  report_bad_index(problem.fault, label, int64_t(problem.classes));
  return uint(problem.blank);
}

float log_sum(float a, float b, float c) {
  const float largest = m_max(a, m_max(b, c));
  const float shift = largest == -INF ? 0.0 : largest;
  return m_log(m_exp(a - shift) + m_exp(b - shift) + m_exp(c - shift)) + shift;
}
