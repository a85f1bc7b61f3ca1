// What Keel reads from, and adds to, the SPIR-V that glslang makes.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/capabilities.h"

namespace keel::codegen {

// Raise this when make_exact() changes, to retire cached kernels.
inline constexpr int kExactPassVersion = 1;

// Declares the IEEE behaviour that the device offers, and stops the driver from contracting or
// reordering fp32 arithmetic. So a value has the same bits in every kernel that computes it.
std::vector<uint32_t> make_exact(std::span<const uint32_t> spirv, const gpu::Capabilities& device);

// Adds the kernel's name as a debug string, for tools that read the cache.
void label(std::vector<uint32_t>& spirv, std::string_view name);

struct KernelFacts {
  uint32_t argument_bytes = 0;  // the size of `struct Args`
  uint32_t shared_bytes = 0;    // without padding
  std::vector<uint32_t> capabilities;
  bool has_descriptors = false;
};

KernelFacts inspect(std::span<const uint32_t> spirv);

}  // namespace keel::codegen
