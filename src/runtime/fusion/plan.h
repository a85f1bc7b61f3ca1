// How to run a window, in a form that serves every window of the same structure.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/tape/entry.h"

namespace keel::runtime {

// Makes one entry that is not a map from those of a window. It holds no block and no scalar value.
struct PlannedEntry {
  struct Touch {
    uint32_t entry = 0;
    uint8_t access = 0;
    Use use = Use::Read;
    uint32_t argument = 0;
  };
  struct Number {
    uint32_t entry = 0;
    uint8_t value = 0;
    uint8_t bytes = 4;
    uint32_t argument = 0;
  };

  uint32_t source = 0;  // the carrier, which it builds on, or else the last map
  // Without one, the carrier runs as it is.
  std::shared_ptr<const codegen::Kernel> kernel;
  bool replaces_input = false;  // the carrier's ports
  bool replaces_output = false;

  Arguments arguments;  // these follow the carrier's, and the offsets here count from their start
  std::vector<Touch> touches;
  std::vector<Number> numbers;
  uint32_t groups = 0;
  double seconds = 0;

  // `start` is where `arguments` begin.
  Accesses accesses(const std::vector<Entry>& entries, uint32_t start) const;
  Entry make(const std::vector<Entry>& entries) const;
};

struct Plan {
  std::vector<PlannedEntry> entries;
  // Otherwise some fused kernel was not ready, and a later plan may do better.
  bool settled = true;
  // If its order needs more memory at once than the tape's, what it adds to that at the start.
  int64_t growth = 0;
};

// Bytes that are equal for two windows only if the plan of one suits the other.
void describe_structure(const Window& window, std::string& text);

void apply(const Plan& plan, Window& window);

}  // namespace keel::runtime
