// What Keel reads from, and adds to, the SPIR-V that glslang makes.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gpu/capabilities.h"

namespace keel::codegen {

// Raise this when a pass over the SPIR-V changes, to retire cached kernels.
inline constexpr int kPassesVersion = 2;

// By their numbers in the SPIR-V specification.
namespace capability {
inline constexpr uint32_t kFloat16 = 9;
inline constexpr uint32_t kSubgroups = 61;
inline constexpr uint32_t kLastSubgroupOperation = 66;
inline constexpr uint32_t kFirstMatrixOperation = 5430;
inline constexpr uint32_t kLastMatrixOperation = 5434;
inline constexpr uint32_t kMatrices = 6022;
}  // namespace capability

// Declares the IEEE behaviour that the device offers, and stops the driver from contracting or
// reordering fp32 arithmetic. So a value has the same bits in every kernel that computes it.
std::vector<uint32_t> make_exact(std::span<const uint32_t> spirv, const gpu::Capabilities& device);

// Drops the names of functions, variables and types. Translated to C++, a name such as `xor` would
// be a keyword, and one such as `fmax3` would meet Metal's own.
std::vector<uint32_t> without_names(std::span<const uint32_t> spirv);

// Adds the kernel's name as a debug string, for tools that read the cache.
void label(std::vector<uint32_t>& spirv, std::string_view name);

struct KernelFacts {
  uint32_t argument_bytes = 0;  // the size of `struct Args`
  uint32_t shared_bytes = 0;    // without padding
  std::vector<uint32_t> capabilities;
  bool has_descriptors = false;
  bool asks_to_unroll = false;
};

KernelFacts inspect(std::span<const uint32_t> spirv);

}  // namespace keel::codegen
