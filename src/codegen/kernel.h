// A shader's text, apart from any device.
#pragma once

#include <cstdint>
#include <string>

namespace keel::codegen {

struct Kernel {
  Kernel(std::string kernel_name, std::string kernel_source, uint32_t threads);

  std::string name;
  std::string source;  // what follows the prelude
  uint32_t workgroup_size;
  uint64_t hash;  // of the source and the size
};

}  // namespace keel::codegen
