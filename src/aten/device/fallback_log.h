// The record of work that ran on the CPU for want of a kernel.
#pragma once

#include <string>

namespace keel::aten {

// Counts one fallback and warns the first time for `op`, or raises under KEEL_FALLBACK=error.
// `reason` may be empty.
void log_fallback(const std::string& op, const std::string& reason);

}  // namespace keel::aten
