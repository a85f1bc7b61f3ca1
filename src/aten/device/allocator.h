// Device memory for PyTorch's storages.
#pragma once

#include <c10/core/Storage.h>

#include <cstddef>
#include <cstdint>

namespace keel::aten {

// Allocates on the calling thread's current device.
c10::Allocator* device_allocator();

// Takes over a block that a stream allocated, and shows it to the profiler and the leak report.
c10::DataPtr own_block(void* data, int64_t bytes, c10::DeviceIndex device);

// Moves the storage to a block of that size, keeping the bytes that fit.
void resize_storage(const c10::Storage& storage, size_t bytes);

}  // namespace keel::aten
