// How much of the worker's queue a window takes.
#pragma once

#include <algorithm>
#include <cmath>

#include "runtime/tape/entry.h"

namespace keel::runtime {

inline constexpr size_t kPartsInWindow = 32;

// The device needs queued work for as long as the host records none, as in an optimizer's Python
// or a compiled function's guards. So a window is whole only if it is long, or takes much memory.
inline size_t queue_parts_of(const Window& window) {
  constexpr double kWholeSeconds = 0.032;
  constexpr double kWholeEntries = 2048;
  const bool uploads_in_background = std::ranges::any_of(window.entries, [](const Entry& entry) {
    const auto* upload = std::get_if<Upload>(&entry.work);
    return upload != nullptr && upload->in_background;
  });
  const double whole_bytes = (uploads_in_background ? 64 : 8) * kMiB;
  const double share = std::max({window.seconds() / kWholeSeconds,
                                 static_cast<double>(window.entries.size()) / kWholeEntries,
                                 static_cast<double>(window.host_bytes()) / whole_bytes});
  return static_cast<size_t>(std::ceil(std::min(share, 1.0) * kPartsInWindow));
}

}  // namespace keel::runtime
