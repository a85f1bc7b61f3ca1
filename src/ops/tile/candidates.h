// The tile shapes that each inner product chooses among.
#pragma once

#include <span>

#include "ops/tile/plan.h"

namespace keel::ops {

std::span<const TileCandidate> direct_tiles();
std::span<const TileCandidate> fma_tiles();
std::span<const TileCandidate> matrix_tiles();
// For fp32 as pairs of bf16, on matrix cores.
std::span<const TileCandidate> paired_tiles();

// What a lean loop adds to those. Efficiency and residency follow from the shape: see demands.h.
std::span<const TileShape> lean_tiles(TileCore core);

}  // namespace keel::ops
