// Host memory that PyTorch calls pinned. Uploads copy at once, so plain memory serves.
#pragma once

#include <c10/core/Allocator.h>

namespace keel::aten {

c10::Allocator* pinned_allocator();

bool is_pinned(const void* data);

}  // namespace keel::aten
