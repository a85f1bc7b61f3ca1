// Generates a kernel that runs pointwise programs inside another, through its hooks.
#pragma once

#include <optional>
#include <string>

#include "codegen/elementwise.h"

namespace keel::codegen {

// Their arguments follow the host's: an unused address, and then each program's in this order.
struct Guests {
  std::optional<Program> input;   // its one result is what the host would have loaded
  std::optional<Program> output;  // is given what the host would have stored
  std::optional<Program> sweep;   // is given the results of `output`

  void write_key(const Kernel& host, std::string& key) const;
  Kernel generate(const Kernel& host) const;
};

}  // namespace keel::codegen
