// Stack for code that recurses deeply.
#pragma once

#include <functional>

namespace keel {

// Runs `work` and throws what it threw: on a thread of its own if this one has a small stack, as
// all but the main thread have on macOS.
void with_large_stack(const std::function<void()>& work);

}  // namespace keel
