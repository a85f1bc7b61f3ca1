#include "aten/device/memory_profile.h"

#include <c10/core/Allocator.h>

#include <mutex>
#include <unordered_map>

#include "runtime/devices.h"
#include "runtime/submit/stats.h"

namespace keel::aten {
namespace {

// The live blocks that were allocated during a profile.
struct Sizes {
  std::mutex mutex;
  std::unordered_map<void*, int64_t> bytes;
};

// Never destroyed, since tensors can outlive statics.
Sizes& sizes() {
  static auto* const instance = new Sizes;
  return *instance;
}

void report(void* data, int64_t change) {
  const uint32_t device = memory::Pointer::from_raw(data).device();
  runtime::Stream* stream = runtime::open_stream(device);
  if (stream == nullptr) return;
  const runtime::MemoryStats totals = stream->memory_stats_so_far();
  c10::reportMemoryUsageToProfiler(data, change, totals.allocated_bytes.current,
                                   totals.reserved_bytes.current,
                                   {c10::kPrivateUse1, static_cast<c10::DeviceIndex>(device)});
}

}  // namespace

bool report_allocated(void* data, int64_t bytes) {
  if (bytes == 0 || !c10::memoryProfilingEnabled()) return false;
  report(data, bytes);
  const std::scoped_lock lock(sizes().mutex);
  sizes().bytes[data] = bytes;
  return true;
}

void report_freed(void* data) noexcept {
  if (runtime::in_bad_fork()) return;
  const std::scoped_lock lock(sizes().mutex);
  const auto block = sizes().bytes.extract(data);
  if (block && c10::memoryProfilingEnabled()) report(data, -block.mapped());
}

}  // namespace keel::aten
