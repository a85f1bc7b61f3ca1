// The GLSL files below src/, which the build embeds.
#pragma once

#include <span>
#include <string_view>

namespace keel::codegen {

struct ShaderFile {
  std::string_view path;
  const char* text;
};

std::span<const ShaderFile> shader_files();

}  // namespace keel::codegen
