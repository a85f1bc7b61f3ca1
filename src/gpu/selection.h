// Which of Vulkan's physical devices are keel:0, keel:1 and so on.
#pragma once

#include <memory>
#include <vector>

#include "gpu/adapter.h"

namespace keel::gpu {

// Whether two drivers, or two copies of one, have listed one GPU.
bool is_same_gpu(const Listing& first, const Listing& second);

// Discrete GPUs first, software drivers only if there is no GPU, and only those that KEEL_DEVICE
// selects. Each GPU comes once. Throws Error if there is none.
std::vector<std::unique_ptr<Adapter>> select_adapters(const Instance& instance,
                                                      const Settings& settings);

}  // namespace keel::gpu
