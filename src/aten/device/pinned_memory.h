// Host memory that PyTorch calls pinned. Transfers are copied by the host, so plain memory serves.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/core/TensorBase.h>

#include <cstdint>
#include <memory>

namespace keel::aten {

// It keeps freed blocks for reuse, since fresh pages take several times as long to fill.
at::HostAllocator* pinned_allocator();
// The most bytes that it keeps unused.
int64_t pinned_cache_bound();

bool is_pinned(const void* data);

// Points at the tensor's data and keeps it allocated, whatever becomes of the tensor. Null unless
// it is pinned, by Keel or by CUDA.
std::shared_ptr<void> hold_pinned(const at::TensorBase& tensor);

}  // namespace keel::aten
