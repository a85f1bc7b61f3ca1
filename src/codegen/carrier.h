// Generates a kernel that runs pointwise programs inside another, through its hooks.
#pragma once

#include <optional>
#include <string>

#include "codegen/elementwise.h"

namespace keel::codegen {

// Their arguments follow the carrier's: an unused address, and then each program's in this order.
struct Cargo {
  std::optional<Program> input;   // its one result is what the carrier would have loaded
  std::optional<Program> output;  // is given what the carrier would have stored
  std::optional<Program> sweep;   // is given the results of `output`

  void write_key(const Kernel& carrier, std::string& key) const;
  Kernel generate(const Kernel& carrier) const;
};

}  // namespace keel::codegen
