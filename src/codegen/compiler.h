// Turns a kernel into a pipeline for one device.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "codegen/disk_cache.h"
#include "codegen/kernel.h"
#include "gpu/device.h"

namespace keel::codegen {

// Where a pipeline finds its arguments: see glsl/arguments.glsl.
enum class Passing : uint8_t { Push, Table };

// The whole text that is compiled.
std::string assemble(const Kernel& kernel, Passing passing, const gpu::Capabilities& device);

// Any thread may call this. Throws Error if the kernel does not compile, exceeds the device's
// limits, or does not take `argument_bytes` of arguments.
std::shared_ptr<gpu::Pipeline> compile(const Kernel& kernel, Passing passing, size_t argument_bytes,
                                       const gpu::Device& device, DiskCache& cache);

// Compiles a user's kernel as far as SPIR-V. Returns what is wrong with it, or nothing: the
// compiler's messages, or what it asks for that the device was not opened with.
std::string diagnose(const Kernel& kernel, const gpu::Capabilities& device);

}  // namespace keel::codegen
