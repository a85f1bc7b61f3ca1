#include "runtime/fusion/plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/key_table.h"

namespace keel::runtime {
namespace {

struct Sighting {
  size_t number = 0;  // from 1, in the order of first appearance
  int64_t first_offset = 0;
};

// The widest vector that a map loads.
constexpr int64_t kAlignment = 32;

template <class... Values>
void put(std::string& text, Values... values) {
  const std::array<uint64_t, sizeof...(values)> words{static_cast<uint64_t>(values)...};
  text.append(reinterpret_cast<const char*>(words.data()), sizeof(words));
}

void describe(const Map& map, std::string& text) {
  put(text, reinterpret_cast<uintptr_t>(map.formula), map.compute, map.rank);
  for (const Map::Value& value : map.values) {
    text += static_cast<char>(value.access);
    text += static_cast<char>(value.dtype);
  }
  text.append(reinterpret_cast<const char*>(map.layout.data()), map.layout.size() * 4);
}

void describe(const Dispatch& dispatch, std::string& text) {
  put(text, dispatch.kernel->hash, dispatch.sweeps_rows, dispatch.crowded);
  for (const std::optional<Port>& port : {dispatch.input, dispatch.output}) {
    text += static_cast<char>(port.has_value());
    if (port) put(text, port->access, port->dtype, port->lanes, port->count);
  }
}

}  // namespace

Accesses PlannedEntry::accesses(const std::vector<Entry>& entries, uint32_t start) const {
  Accesses all;
  const Entry& original = entries[source];
  all.reserve(touches.size() + (original.is_map() ? 0 : original.accesses.size()));
  if (const auto* carrier = std::get_if<Dispatch>(&original.work)) {
    for (size_t i = 0; i < original.accesses.size(); ++i) {
      const bool replaced = (replaces_input && carrier->input && i == carrier->input->access) ||
                            (replaces_output && carrier->output && i == carrier->output->access);
      if (!replaced) all.push_back(original.accesses[i]);
    }
  }
  for (const Touch& touch : touches) {
    Access access = entries[touch.entry].accesses[touch.access];
    access.argument = start + touch.argument;
    access.use = touch.use;
    if (access.reads()) access.siblings = 0;
    all.push_back(access);
  }
  return all;
}

Entry PlannedEntry::make(const std::vector<Entry>& entries) const {
  const Entry& original = entries[source];
  const auto* carrier = std::get_if<Dispatch>(&original.work);
  Dispatch dispatch = carrier != nullptr ? *carrier : Dispatch{.groups = groups};
  dispatch.kernel = kernel;
  const uint32_t start = dispatch.arguments.append(arguments.data(), arguments.size(), 8);
  for (const Number& number : numbers) {
    const int64_t bits = get<Map>(entries[number.entry].work).values[number.value].number;
    std::memcpy(dispatch.arguments.data() + start + number.argument, &bits, number.bytes);
  }
  return {.work = std::move(dispatch),
          .accesses = accesses(entries, start),
          .seconds = seconds + (carrier != nullptr ? original.seconds : 0),
          .origin = original.origin};
}

void describe_structure(const Window& window, std::string& text) {
  KeyTable<Sighting> blocks(2 * window.entries.size());
  KeyTable<size_t> families;
  for (const Entry& entry : window.entries) {
    put(text, entry.work.index(), entry.accesses.size());
    if (const auto* map = std::get_if<Map>(&entry.work)) describe(*map, text);
    if (const auto* dispatch = std::get_if<Dispatch>(&entry.work)) describe(*dispatch, text);
    for (const Access& access : entry.accesses) {
      // Offsets are relative, so that another slice of the same data gives the same structure.
      const Sighting block =
          blocks.add(access.block.key(), {blocks.size() + 1, access.offset}).first;
      const size_t family =
          access.siblings == 0 ? 0 : families.add(access.siblings, families.size() + 1).first;
      put(text, block.number, access.offset - block.first_offset, access.offset % kAlignment,
          access.bytes, access.block.bytes, access.use, family);
    }
  }
  const size_t flags = text.size();
  text.append(blocks.size() + 1, '\0');
  for (const memory::Block& block : window.freed) {
    if (const Sighting* seen = blocks.find(block.key())) text[flags + seen->number] = 1;
  }
}

void apply(const Plan& plan, Window& window) {
  // All that can throw comes before the first entry is moved.
  std::vector<Entry> entries(plan.entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (plan.entries[i].kernel) entries[i] = plan.entries[i].make(window.entries);
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!plan.entries[i].kernel) entries[i] = std::move(window.entries[plan.entries[i].source]);
  }
  window.entries = std::move(entries);
}

}  // namespace keel::runtime
