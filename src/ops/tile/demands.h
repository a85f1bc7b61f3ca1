// What a plan asks of a device. These follow the shaders, and the listings of Mesa's compilers.
#pragma once

#include <cstdint>
#include <utility>

#include "ops/tile/plan.h"

namespace keel::ops {

int64_t shared_bytes(const TilePlan& plan);

// For each thread, if its operands come element by element.
int64_t registers_needed(const TilePlan& plan);

// A lean plan's efficiency and resident tiles, as in TileCandidate. None of them has been timed, so
// the first follows from the share of multiply-adds among the instructions of a step.
std::pair<double, int64_t> rate_lean(const TilePlan& plan);

}  // namespace keel::ops
