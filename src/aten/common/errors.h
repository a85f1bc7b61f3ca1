// Turns the core's exceptions and warnings into PyTorch's.
#pragma once

#include <utility>

#include "support/errors.h"
#include "support/log.h"

namespace keel::aten {

// Call inside `catch (const Error&)`.
[[noreturn]] void rethrow_for_torch();

// Passes queued warnings to PyTorch's handler for this thread.
void emit_warnings();

// `raise` throws what Python sees as torch.keel.DeviceLostError.
void set_device_lost_handler(void (*raise)(const char* message)) noexcept;

// Wraps every call into the core that does not come through the operator registry.
template <class Function>
decltype(auto) translated(Function&& function) {
  if (has_warnings()) emit_warnings();
  try {
    return std::forward<Function>(function)();
  } catch (const Error&) {
    rethrow_for_torch();
  }
}

}  // namespace keel::aten
