// Tells torch.profiler about blocks, under profile_memory=True.
#pragma once

#include <cstdint>

namespace keel::aten {

// Says whether the profiler wanted to know. If so, call report_freed() before the release.
bool report_allocated(void* data, int64_t bytes);
void report_freed(void* data) noexcept;

}  // namespace keel::aten
