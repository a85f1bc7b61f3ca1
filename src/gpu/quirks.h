// All that Keel knows about particular vendors and drivers.
#pragma once

#include <span>
#include <string>

#include "gpu/adapter.h"
#include "gpu/device.h"

namespace keel::gpu {

inline constexpr uint32_t kApple = 0x106b;

// Corrects what the driver claims, and adds what Vulkan has no query for.
void apply_quirks(Adapter& adapter);

// Each driver has its own names for them.
KernelStatistics interpret(std::span<const VkPipelineExecutableStatisticKHR> statistics);

void hide_matrix_cores(Capabilities& capabilities);

// The version that a driver with known faults must be updated to, or nothing.
std::string needed_update(const Adapter& adapter);

// Where two drivers offer one GPU, whether this is the one that Keel's kernels are checked against.
bool is_first_choice(VkDriverId driver);

}  // namespace keel::gpu
