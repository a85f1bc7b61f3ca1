// What the forward and backward kernels of the negative log-likelihood share.
#include "codegen/glsl/math.glsl"
#include "ops/reduce/typed.glsl"

// The twin of bind_problem() in nll.cpp.
struct Problem {
  Address scores;
  Address target;
  Address weight;
  Address fault;
  int64_t ignore_index;
  Divisor places;
  uvec3 strides;
  uint classes;
  uint reduction;
  uint weight_type;
};

const uint kNone = 0;
const uint kMean = 1;

// Whether a target counts. One that is neither a class nor ignored is reported.
bool counts(Problem problem, int64_t target) {
  if (target == problem.ignore_index) return false;
  if (uint64_t(target) < uint64_t(problem.classes)) return true;
  report_bad_index(problem.fault, target, int64_t(problem.classes));
  return false;
}

uint offset_of(Problem problem, uint index, uint class_index) {
  const uint place = peel(index, problem.places);
  return index * problem.strides.x + class_index * problem.strides.y + place * problem.strides.z;
}

float weight_of(Problem problem, uint class_index) {
  return problem.weight == 0 ? 1.0 : load_real(problem.weight, problem.weight_type, class_index);
}
