// What a device can do, in terms that name no vendor, driver or Vulkan type.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace keel::gpu {

// A subgroup-scope VK_KHR_cooperative_matrix product with fp32 accumulation.
struct MatrixShape {
  DType input = DType::F16;
  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

struct Capabilities {
  std::string name;
  std::string driver;
  bool software = false;  // runs on the CPU, where shared memory and barriers are slow
  bool on_cpu =
      false;  // it really does, while KEEL_EMULATE clears `software` to get a GPU's kernels
  bool unified_memory = false;  // device memory is the host's
  int64_t memory_bytes = 0;
  bool budget_is_advice = false;  // the system makes room for the budget, and for more if asked
  uint32_t spirv_minor = 5;       // takes SPIR-V up to 1.x

  int64_t max_allocation_bytes = 0;
  uint32_t max_allocations = 0;
  uint32_t max_push_bytes = 0;
  uint32_t max_shared_bytes = 0;
  uint32_t max_workgroup_size = 0;   // at least 256
  uint32_t max_groups = 0;           // in one dispatch; the runtime splits larger grids
  uint32_t max_loop_iterations = 0;  // 0 unless the driver silently stops long loops
  uint32_t compute_units = 0;        // an estimate where the driver does not say

  // With `subgroups`, arithmetic, shuffles, votes and ballots work, and a workgroup whose size is a
  // multiple of `subgroup_size` is made of full subgroups of exactly that size.
  bool subgroups = false;
  uint32_t subgroup_size = 0;
  bool emulates_subgroups = false;  // they and their matrices pass through shared memory, for tests

  // The 32-bit values that a thread can hold without spilling, and with enough threads in flight.
  uint32_t registers = 255;
  bool reports_spills = false;  // a Pipeline has statistics

  bool float16 = false;  // fp16 converts to nearest even and keeps denormals
  bool float16_arithmetic = false;
  bool float64 = false;  // sums and products of doubles are IEEE's, but for denormals
  std::vector<MatrixShape> matrix_shapes;
  bool workgroup_matrices = false;  // VK_NV_cooperative_matrix2, with tensor addressing
  bool workgroup_matrices_bf16 = false;
  // How many times a subgroup's registers hold each element of a matrix core's factor.
  uint32_t factor_copies = 1;

  bool preserves_special_values = false;  // NaN, infinity and signed zero
  bool rounds_to_nearest = false;
  bool preserves_denormals = false;
  bool preserves_half_denormals = false;
  bool preserves_double_denormals = false;
  bool fused_multiply_add = false;  // fma() rounds once
  bool fence_arithmetic = false;    // NoContraction is slow here: hide results behind an XOR
  bool translates_to_cpp = false;   // the driver ignores [[unroll]], and reuses a shader's names
  bool orders_dispatches = false;   // one dispatch sees what the last wrote, without a barrier
  bool defers_timestamps = false;   // a timestamp is taken only when a run of dispatches ends

  // Rough rates that turn a launcher's cost into time, until timestamps calibrate them.
  double flops_per_second = 0;
  double bytes_per_second = 0;

  // The preferred matrix-core shape for that input type, or null.
  const MatrixShape* matrix_shape(DType input) const {
    for (const MatrixShape& shape : matrix_shapes) {
      if (shape.input == input) return &shape;
    }
    return nullptr;
  }
};

}  // namespace keel::gpu
