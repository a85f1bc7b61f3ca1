#include "runtime/fusion/chains.h"

#include <iterator>
#include <numeric>

#include "codegen/elementwise.h"

namespace keel::runtime {
namespace {

bool writes_to(std::span<const Entry> entries, const Chain& chain, const Access& access) {
  return std::ranges::any_of(chain.members, [&](uint32_t member) {
    return entries[member].accesses[0].conflicts(access);
  });
}

bool may_share_a_kernel(std::span<const Entry> entries, const Chain& chain, const Chain& other) {
  if (!keeps_bits(entries, chain)) return true;
  const uint32_t copy = chain.members[0];
  return std::ranges::any_of(other.members, [&](uint32_t member) {
    return member < copy && entries[member].accesses[0].conflicts(entries[copy].accesses[1]);
  });
}

}  // namespace

std::optional<Chain> join(std::span<const Entry> entries, const Chain& first, const Chain& second) {
  if (first.members.size() + second.members.size() > codegen::Program::kMaxNodes ||
      first.accesses + second.accesses > codegen::Program::kMaxTensors ||
      !may_share_a_kernel(entries, first, second) || !may_share_a_kernel(entries, second, first)) {
    return std::nullopt;
  }
  const std::optional<Extents> space = refine(first.space, second.space);
  if (!space || !all_tensors(entries, first, [&](const MapTensor& one) {
        return all_tensors(entries, second, [&](const MapTensor& other) {
          return !one.access().conflicts(other.access()) || one.in(*space) == other.in(*space);
        });
      })) {
    return std::nullopt;
  }
  Chain chain;
  std::ranges::merge(first.members, second.members, std::back_inserter(chain.members));
  chain.space = *space;
  chain.accesses = first.accesses + second.accesses;
  return chain;
}

bool follow_order(std::span<const Entry> entries, const Chain& writer, Entry& reader) {
  Map& map = get<Map>(reader.work);
  size_t input = 1;
  while (input < reader.accesses.size() && !writes_to(entries, writer, reader.accesses[input])) {
    ++input;
  }
  if (map.rank < 3 || input == reader.accesses.size() || map.stride(input, 0) != 1) return false;
  Extents order(map.rank, 0);
  std::iota(order.begin(), order.end(), 0);
  const auto stride = [&](uint32_t dim) { return map.stride(input, dim); };
  std::ranges::sort(order, {}, stride);
  if (order[0] != 0 || std::ranges::is_sorted(order)) return false;
  const Map::Layout layout = map.layout;
  for (size_t i = 0; i < layout.size(); ++i) {
    map.layout[i] = layout[i - (i % map.rank) + order[i % map.rank]];
  }
  return true;
}

std::vector<const Access*> find_loads(std::span<const Entry> entries, const Chain& chain,
                                      const Access* written) {
  std::vector<const Access*> known;
  if (written != nullptr) known.push_back(written);
  std::vector<const Access*> loads;
  all_tensors(entries, chain, [&](const MapTensor& tensor) {
    const Access& access = tensor.access();
    const bool is_known = std::ranges::any_of(known, [&](const Access* other) {
      return other->block.key() == access.block.key() && other->offset == access.offset &&
             other->bytes == access.bytes;
    });
    if (!is_known && access.reads()) loads.push_back(&access);
    if (!is_known) known.push_back(&access);
    return true;
  });
  return loads;
}

bool is_plain_copy(const Map& map) {
  return map.formula == &codegen::kCopy && map.values[1].access != Map::Value::kNumber &&
         map.values[0].dtype == map.compute && map.values[1].dtype == map.compute;
}

bool keeps_bits(std::span<const Entry> entries, const Chain& chain) {
  if (chain.members.size() != 1) return false;
  const Map& map = get<Map>(entries[chain.members[0]].work);
  return is_plain_copy(map) && size_of(map.compute) == 2;
}

}  // namespace keel::runtime
