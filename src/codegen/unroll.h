// Unrolling for drivers that ignore [[unroll]].
#pragma once

#include <cstdint>
#include <vector>

namespace keel::codegen {

// Writes out each [[unroll]] loop whose count is known within its function. Left rolled, a tile of
// sums is an array with a variable index, which lives in memory rather than in registers.
// Call it after make_exact(), which stops the optimiser from rewriting fp32 arithmetic.
std::vector<uint32_t> unroll_loops(std::vector<uint32_t> spirv);

}  // namespace keel::codegen
