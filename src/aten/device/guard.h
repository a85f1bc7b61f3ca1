// The calling thread's current device.
#pragma once

#include <c10/core/Device.h>

#include "memory/pointer.h"
#include "runtime/stream.h"

namespace keel::aten {

inline constexpr c10::DeviceIndex kMaxDevices = 1U << memory::Pointer::kDeviceBits;

// `index` itself, or the current device's for -1.
c10::DeviceIndex resolve_device(c10::DeviceIndex index);

// Opens that device if need be.
runtime::Stream& stream_at(c10::DeviceIndex index);

// Null until this process has used that device.
runtime::Stream* open_stream_at(c10::DeviceIndex index);

// Waits for a device's work and raises what went wrong in it. An unused device stays closed.
void synchronize(c10::DeviceIndex index);

}  // namespace keel::aten
