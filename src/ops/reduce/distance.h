// The p-norm distances between the rows of two matrices. All views are contiguous fp32.
#pragma once

#include "runtime/stream.h"

namespace keel::ops {

struct DistanceProblem {
  View first;   // [batch, rows, features]
  View second;  // [batch, other rows, features]
  double order = 2;
  // Distances are [batch, rows, other rows]. If `condensed`, the two matrices are the same one, and
  // distances hold only what lies above the diagonal.
  bool condensed = false;
};

void distances(runtime::Stream& stream, const DistanceProblem& problem, const View& result);

// The gradient of problem.first.
void distances_backward(runtime::Stream& stream, const DistanceProblem& problem,
                        const View& grad_result, const View& result, const View& grad_first);

}  // namespace keel::ops
