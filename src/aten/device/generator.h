// Random number generators: a Philox key, and how much of its sequence is used up.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/Device.h>

#include <cstdint>
#include <optional>

namespace keel::aten {

struct PhiloxState {
  uint64_t seed = 0;
  uint64_t offset = 0;
};

// Returns the state of `generator`, or of the device's default one, and then advances its offset
// by `increment`. Any thread may call it. It raises for a generator of another device type.
PhiloxState reserve_philox(const std::optional<at::Generator>& generator, at::Device device,
                           uint64_t increment);

// The CPU generator for a draw that runs on the host in place of `generator`. Under KEEL_RNG=cpu
// it gives the stream that the same program has on the CPU. Otherwise it is seeded from the Philox
// state, which advances.
at::Generator host_generator(const std::optional<at::Generator>& generator, at::Device device);

// An index of -1 means the current device. Neither loads the driver.
const at::Generator& default_generator(c10::DeviceIndex index);
at::Generator new_generator(c10::DeviceIndex index);

}  // namespace keel::aten
