// The random generators that a recording may draw from.
#pragma once

#include <ATen/core/Generator.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "aten/device/generator.h"
#include "aten/device/guard.h"
#include "runtime/capture/recording.h"
#include "support/settings.h"

namespace keel::aten {

inline std::vector<at::Generator> with_default_generators(std::vector<at::Generator> generators) {
  for (c10::DeviceIndex device = 0; device < kMaxDevices; ++device) {
    const at::Generator& generator = default_generator(device);
    if (std::ranges::count(generators, generator) == 0) generators.push_back(generator);
  }
  return generators;
}

// As Recorder::will_draw() is told them.
inline std::vector<const void*> identities_of(const std::vector<at::Generator>& generators) {
  std::vector<const void*> identities;
  identities.reserve(generators.size());
  for (const at::Generator& one : generators) identities.push_back(one.unsafeGetGeneratorImpl());
  return identities;
}

inline std::vector<runtime::Philox> states_of(const std::vector<at::Generator>& generators) {
  std::vector<runtime::Philox> states;
  states.reserve(generators.size());
  for (const at::Generator& one : generators) {
    states.push_back({one.current_seed(), one.get_offset()});
  }
  return states;
}

// Advances each generator as the recorded work did, and returns where it was. Unused ones are
// absent.
inline std::vector<runtime::Philox> reserve_keys(
    const std::vector<std::optional<at::Generator>>& generators,
    const std::vector<uint64_t>& advances) {
  std::vector<runtime::Philox> keys(generators.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::optional<at::Generator>& generator = generators[i];
    if (!generator) continue;
    const PhiloxState state = reserve_philox(generator, generator->device(), advances[i]);
    keys[i] = {state.seed, state.offset};
  }
  return keys;
}

}  // namespace keel::aten
