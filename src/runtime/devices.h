// The process's streams, one for each device, opened on first use.
#pragma once

#include <cstdint>
#include <vector>

#include "memory/pointer.h"
#include "runtime/stream.h"

namespace keel::runtime {

// 0 without a usable driver. This loads the driver but opens no device. It throws only for a bad
// setting.
uint32_t device_count();

// What device_count() counted. Throws, with the remedy, if there is no device.
const std::vector<gpu::Capabilities>& device_list();

// Opens the device if need be. Throws, with the remedy, if there is none, and in a forked child.
Stream& stream(uint32_t device);

// Null unless this process has opened the device.
Stream* open_stream(uint32_t device) noexcept;

// Frees a block. Does nothing in a forked child, or after shut_down().
void release(memory::Pointer pointer) noexcept;

// Whether this is a forked child of a process that had loaded the driver.
bool in_bad_fork() noexcept;

// Drops what is still queued, and closes every device. Later use throws.
void shut_down() noexcept;

}  // namespace keel::runtime
