// Chooses how the steps of a recurrent layer multiply by their weights.
#pragma once

#include <cstdint>

#include "gpu/capabilities.h"

namespace keel::ops {

// Each step multiplies [batch, depth] by [depth, sum_parts, units], in each direction.
struct StepProblem {
  DType dtype = DType::F32;
  int64_t steps = 0;
  int64_t directions = 1;
  int64_t batch = 0;
  int64_t depth = 0;
  int64_t sum_parts = 1;
  int64_t units = 0;

  // A quad is four columns: the parts of one unit, or four units of one part.
  int64_t quad_units() const { return sum_parts > 1 ? 1 : 4; }
};

enum class StepForm : uint8_t {
  Given,     // ops::matmul takes the product, and a second kernel finishes the step
  Tiled,     // one kernel for each step
  Resident,  // one kernel for many steps, in which a workgroup follows one sample
};

struct StepPlan {
  StepForm form = StepForm::Given;
  int64_t threads = 0;
  int64_t tile_samples = 1;
  int64_t tile_units = 0;
  int64_t band = 1;   // the samples that one thread multiplies: 1, 4 or 8
  int64_t ahead = 1;  // the terms that it loads at once
  // The given form may copy the weights to aligned rows. Its product then comes in `splits` parts
  // of the depth, which the cells add up.
  bool packs = false;
  int64_t splits = 1;
};

StepPlan plan_steps(const StepProblem& problem, const gpu::Capabilities& capabilities);

}  // namespace keel::ops
