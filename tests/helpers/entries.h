// Made-up tape entries, for tests that need no device.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/tape/entry.h"

namespace keel::test {

inline constexpr int64_t kElements = 1024;

// All of block `id`, which holds kElements floats.
inline runtime::Access whole(uint32_t id, runtime::Use use) {
  return {.block = {.id = id, .bytes = 4 * kElements}, .bytes = 4 * kElements, .use = use};
}

inline runtime::Entry entry_of(uint32_t output, const std::vector<uint32_t>& inputs) {
  runtime::Entry entry{.accesses = {whole(output, runtime::Use::Write)}};
  for (const uint32_t input : inputs) entry.accesses.push_back(whole(input, runtime::Use::Read));
  return entry;
}

inline runtime::Entry kernel_entry(uint32_t output, const std::vector<uint32_t>& inputs,
                                   double seconds = 0) {
  runtime::Entry entry = entry_of(output, inputs);
  entry.work = runtime::Dispatch{.kernel = std::make_shared<codegen::Kernel>("made up", "", 1)};
  entry.seconds = seconds;
  return entry;
}

// A kernel that can take maps at its output and its first input.
inline runtime::Entry carrier_entry(uint32_t output, uint32_t input, double seconds = 0) {
  runtime::Entry entry = kernel_entry(output, {input}, seconds);
  auto& dispatch = get<runtime::Dispatch>(entry.work);
  dispatch.output = runtime::Port{.access = 0, .count = kElements};
  dispatch.input = runtime::Port{.access = 1, .count = kElements};
  return entry;
}

inline runtime::Entry map_entry(uint32_t output, uint32_t input, double seconds = 0) {
  runtime::Entry entry = entry_of(output, {input});
  entry.work = runtime::Map{.formula = &codegen::kCopy,
                            .values = {{.access = 0}, {.access = 1}},
                            .rank = 1,
                            .layout = {kElements, 1, 1}};
  entry.seconds = seconds;
  return entry;
}

}  // namespace keel::test
