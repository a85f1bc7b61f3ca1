// The counted CPU fallback.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>

namespace keel::aten {

// Runs the operator on the CPU and writes back what it changed. It warns once for each operator,
// or raises under KEEL_FALLBACK=error.
void fall_back_to_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack);

// Why this thread's next fallback happens, for its warning.
void set_fallback_reason(const char* reason);
void set_fallback_reason(c10::ScalarType without_kernel);

int64_t cpu_fallback_count();

}  // namespace keel::aten
