// The random generators that a recording may draw from.
#pragma once

#include <ATen/core/Generator.h>

#include <algorithm>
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

}  // namespace keel::aten
