#include "aten/device/allocator.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <limits>

#include "aten/common/errors.h"
#include "aten/device/allocation_sites.h"
#include "aten/device/guard.h"
#include "aten/device/memory_profile.h"
#include "aten/device/pinned_memory.h"
#include "gpu/capabilities.h"
#include "runtime/devices.h"
#include "runtime/submit/stats.h"

namespace keel::aten {
namespace {

using c10::CachingAllocator::StatArray;
using c10::CachingDeviceAllocator::DeviceStats;

void release(void* data) { runtime::release(memory::Pointer::from_raw(data)); }

void release_tracked(void* data) {
  untrack_block(data);
  report_freed(data);
  release(data);
}

// Keel has no pools of small and large blocks, so only the aggregate is filled in.
StatArray to_stat(const runtime::Gauge& gauge) {
  StatArray stat{};
  stat[static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE)] = {.current = gauge.current,
                                                                           .peak = gauge.peak,
                                                                           .allocated = gauge.added,
                                                                           .freed = gauge.removed};
  return stat;
}

template <class Function>
void if_open(c10::DeviceIndex device, Function function) {
  if (runtime::Stream* stream = open_stream_at(device)) translated([&] { function(*stream); });
}

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const c10::DeviceIndex device = resolve_device(-1);
    const auto wanted = static_cast<int64_t>(
        std::min<size_t>(bytes, std::numeric_limits<int64_t>::max() / 2));  // room to round up
    void* data = translated([&] { return stream_at(device).allocate(wanted).raw(); });
    return own_block(data, wanted, device);
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release_tracked; }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    if (bytes == 0) return;
    const DType unit = bytes % 4 == 0 ? DType::I32 : DType::U8;
    const auto view = [&](const void* data) {
      return View::contiguous(memory::Pointer::from_raw(data), unit,
                              {static_cast<int64_t>(bytes) / size_of(unit)});
    };
    const uint32_t device = memory::Pointer::from_raw(source).device();
    translated([&] { runtime::stream(device).copy(view(target), view(source)); });
  }

  // PyTorch skips its memory calls while this is false. They are all safe on a closed device.
  bool initialized() override { return true; }
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    for (c10::DeviceIndex device = 0; device < kMaxDevices; ++device) {
      if_open(device, [](runtime::Stream& stream) { stream.empty_cache(); });
    }
    pinned_allocator()->empty_cache();
  }

  // Trainers log these at every step, so this waits for nothing, and the slabs' figures may lag.
  DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    runtime::MemoryStats memory;
    if_open(device, [&](runtime::Stream& stream) { memory = stream.memory_stats_so_far(); });
    DeviceStats stats;
    stats.allocation = stats.active = to_stat(memory.blocks);
    stats.allocated_bytes = stats.active_bytes = stats.requested_bytes =
        to_stat(memory.allocated_bytes);
    stats.segment = to_stat(memory.slabs);
    stats.reserved_bytes = to_stat(memory.reserved_bytes);
    stats.num_ooms = memory.out_of_memory_errors;
    stats.num_device_alloc = memory.slabs.added;
    stats.num_device_free = memory.slabs.removed;
    return stats;
  }
  void resetAccumulatedStats(c10::DeviceIndex device) override {
    if_open(device, [](runtime::Stream& stream) { stream.reset_accumulated_memory_stats(); });
  }
  void resetPeakStats(c10::DeviceIndex device) override {
    if_open(device, [](runtime::Stream& stream) { stream.reset_peak_memory_stats(); });
  }

  // Free is what tensors can still take under the limit.
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    return translated([&] {
      runtime::Stream& stream = stream_at(device);
      const runtime::MemoryStats memory = stream.memory_stats_so_far();
      const int64_t total = stream.capabilities().memory_bytes;
      const int64_t free = memory.limit_bytes - memory.allocated_bytes.current;
      return std::pair<size_t, size_t>(std::clamp<int64_t>(free, 0, total), total);
    });
  }
};

}  // namespace

c10::Allocator* device_allocator() {
  static auto* const allocator = new DeviceAllocator;  // storages may outlive static destructors
  return allocator;
}

REGISTER_ALLOCATOR(c10::kPrivateUse1, device_allocator())

c10::DataPtr own_block(void* data, int64_t bytes, c10::DeviceIndex device) {
  const bool reported = report_allocated(data, bytes);
  return {data,
          data,
          track_block(data, bytes) || reported ? &release_tracked : &release,
          {c10::kPrivateUse1, device}};
}

void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr data = device_allocator()->allocate(bytes);
  device_allocator()->copy_data(data.get(), storage.data(), std::min(bytes, storage.nbytes()));
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
}

}  // namespace keel::aten
