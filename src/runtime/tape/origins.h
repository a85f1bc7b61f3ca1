// Lets a profiler name the call that recorded each entry, and find that name on the entry's kernel.
#pragma once

#include <atomic>
#include <cstdint>

namespace keel::runtime {

// Called on the recording thread, with no lock held.
inline std::atomic<uint64_t (*)()> origin_source = nullptr;

// Zero unless a profiler is listening.
inline uint64_t next_origin() {
  auto* const source = origin_source.load(std::memory_order_relaxed);
  return source != nullptr ? source() : 0;
}

}  // namespace keel::runtime
