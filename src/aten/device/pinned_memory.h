// Host memory that PyTorch calls pinned. Transfers are copied by the host, so plain memory serves.
#pragma once

#include <c10/core/Allocator.h>

#include <memory>

namespace keel::aten {

c10::Allocator* pinned_allocator();

bool is_pinned(const void* data);

// Points at `data` and keeps it allocated, whatever becomes of its tensor. Null unless it is
// pinned.
std::shared_ptr<void> hold_pinned(void* data);

}  // namespace keel::aten
