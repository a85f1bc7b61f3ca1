// GLSL to SPIR-V.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace keel::codegen {

// `source` may #include the embedded shaders. Throws Error with the compiler's messages.
std::vector<uint32_t> compile_glsl(const std::string& source, uint32_t spirv_minor);

// The text that compile_glsl() depends on: the compiler's version, `source`, and all it includes.
std::string compiler_input(const std::string& source);

}  // namespace keel::codegen
