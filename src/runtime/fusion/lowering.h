// Turns chains of maps into programs, and into the arguments that those take.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codegen/carrier.h"
#include "codegen/elementwise.h"
#include "gpu/capabilities.h"
#include "runtime/fusion/plan.h"
#include "runtime/fusion/space.h"

namespace keel::runtime {

struct Link {
  uint32_t entry = 0;
  bool stored = true;  // otherwise its result is only for later links
};

// The links of a chain whose results are needed.
struct Stage {
  std::vector<Link> links;
  Extents space;
};

// The result lacks its kernel, which is `program`'s.
PlannedEntry lower(std::span<const Entry> entries, const Stage& stage,
                   const gpu::Capabilities& device, codegen::Program& program);

struct CarriedStages {
  uint32_t carrier = 0;
  Stage before;
  bool stores_output = true;  // what the carrier itself computes
  Stage after;
  Stage sweep;
};

// Likewise for maps that run inside another kernel. Gives nothing if their strides do not suit it.
std::optional<PlannedEntry> lower(std::span<const Entry> entries, const CarriedStages& stages,
                                  const gpu::Capabilities& device, codegen::Cargo& cargo);

}  // namespace keel::runtime
