// How many registers a thread of a tiled kernel may count on.
#pragma once

#include <cstdint>
#include <functional>

#include "codegen/variant.h"
#include "gpu/capabilities.h"

namespace keel::ops {

// With no more than Apple's and Intel's GPUs have, kernels give up some speed to save registers.
inline constexpr int64_t kFewRegisters = 128;

// The device's `registers`, or fewer if its driver says that a large product then spills. The
// first use of a driver compiles that product, and the answer is kept in the cache folder. Nothing
// is timed, so every run gets the same one.
int64_t register_budget(const gpu::Capabilities& capabilities);

// The search itself, with the driver as a function.
int64_t step_down(const gpu::Capabilities& capabilities,
                  const std::function<bool(const codegen::Variant&)>& spills);

}  // namespace keel::ops
