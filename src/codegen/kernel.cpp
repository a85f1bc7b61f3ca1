#include "codegen/kernel.h"

#include <xxhash.h>

#include <utility>

namespace keel::codegen {

Kernel::Kernel(std::string kernel_name, std::string kernel_source, uint32_t threads)
    : name(std::move(kernel_name)),
      source(std::move(kernel_source)),
      workgroup_size(threads),
      hash(XXH3_64bits_withSeed(source.data(), source.size(), threads)) {}

}  // namespace keel::codegen
