#pragma once

#include <c10/util/Exception.h>

namespace keel::aten {

// While one lives, PyTorch does not warn that a kernel replaces another.
class Overriding final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

}  // namespace keel::aten
