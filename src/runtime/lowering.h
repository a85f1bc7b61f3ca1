// Turns a chain of maps into a program and the dispatch that runs it.
#pragma once

#include <span>

#include "codegen/elementwise.h"
#include "gpu/capabilities.h"
#include "runtime/space.h"

namespace keel::runtime {

struct Link {
  const Entry* entry = nullptr;
  bool stored = true;  // otherwise its result is only for later links
};

// The dispatch lacks its kernel, which is `program`'s.
Entry lower(std::span<const Link> links, const Extents& space, const gpu::Capabilities& device,
            codegen::Program& program);

}  // namespace keel::runtime
