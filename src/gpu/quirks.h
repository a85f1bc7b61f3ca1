// All that Keel knows about particular vendors and drivers.
#pragma once

#include <span>

#include "gpu/adapter.h"
#include "gpu/device.h"

namespace keel::gpu {

// Corrects what the driver claims, and adds what Vulkan has no query for.
void apply_quirks(Adapter& adapter);

// Each driver has its own names for them.
KernelStatistics interpret(std::span<const VkPipelineExecutableStatisticKHR> statistics);

void hide_matrix_cores(Capabilities& capabilities);

// KEEL_EMULATE=apple: the floor of every target, and what MoltenVK lacks.
void apply_apple_mask(Capabilities& capabilities);

}  // namespace keel::gpu
