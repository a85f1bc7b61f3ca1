// Device memory for PyTorch's storages.
#pragma once

#include <c10/core/Storage.h>

#include <cstddef>

namespace keel::aten {

// Allocates on the calling thread's current device.
c10::Allocator* device_allocator();

// Moves the storage to a block of that size, keeping the bytes that fit.
void resize_storage(const c10::Storage& storage, size_t bytes);

}  // namespace keel::aten
