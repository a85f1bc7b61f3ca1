#include "runtime/fusion/groups.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/fusion/graph.h"
#include "support/arithmetic.h"

namespace keel::runtime {
namespace {

// Work that moves up the tape, or a carrier that moves down, keeps memory alive for longer. This
// many entries is as far as either goes.
constexpr double kReach = 32;
// A second read of less is not worth a kernel of its own.
constexpr int64_t kLeastSharedElements = 16 * kKiB;
// A hook is inlined many times, and shares the carrier's registers.
constexpr size_t kMaxBefore = 16;
constexpr size_t kMaxAfter = 6;

class Grouper {
 public:
  explicit Grouper(std::span<Entry> entries)
      : entries_(entries), graph_(entries), groups_(entries.size()) {
    for (uint32_t index = 0; index < entries.size(); ++index) {
      if (entries[index].is_map()) {
        groups_[index].before = {entries, index};
      } else {
        groups_[index].carrier = index;
      }
    }
  }

  // Each step only takes what the earlier ones, which save more, have left.
  std::vector<Group> run() && {
    const auto count = static_cast<uint32_t>(entries_.size());
    for (uint32_t node = 0; node < count; ++node) sink_chains_to(node);
    for (uint32_t node = 0; node < count; ++node) join_neighbours_of(node);
    for (const bool sweeps : {true, false}) {
      for (uint32_t node = 0; node < count; ++node) attach_before(node, sweeps);
    }
    for (uint32_t node = count; node-- > 0;) attach_after(node);
    std::vector<Group> ordered;
    for (const uint32_t node : graph_.order()) ordered.push_back(std::move(groups_[node]));
    return ordered;
  }

 private:
  bool is_chain(uint32_t node) { return graph_.node_of(node) == node && !groups_[node].carrier; }
  Chain& chain_at(uint32_t node) { return groups_[node].before; }

  // Merges the two as near to `anchor` as they can meet.
  bool merge_near(uint32_t kept, uint32_t absorbed, uint32_t anchor) {
    const std::optional<double> at = graph_.meet(kept, absorbed, graph_.position(anchor));
    const auto is_far = [&](uint32_t node) {
      const double moved = *at - graph_.position(node);
      return moved < -kReach || (groups_[node].carrier && moved > kReach);
    };
    if (!at || is_far(kept) || is_far(absorbed)) return false;
    graph_.merge(kept, absorbed, *at);
    return true;
  }

  // Chains move down the tape, however far, to the map that depends on them.
  void sink_chains_to(uint32_t node) {
    if (!is_chain(node)) return;
    for (const uint32_t earlier : graph_.predecessors(node)) {
      if (!is_chain(earlier) || graph_.meet(node, earlier, node) != node) continue;
      std::optional<Chain> joined = join(entries_, chain_at(earlier), chain_at(node));
      if (!joined && chain_at(node).members.size() == 1) joined = join_reordered(earlier, node);
      if (!joined) continue;
      chain_at(node) = *std::move(joined);
      graph_.merge(node, earlier, node);
    }
  }

  std::optional<Chain> join_reordered(uint32_t earlier, uint32_t map) {
    Map::Layout& layout = get<Map>(entries_[map].work).layout;
    const Map::Layout original = layout;
    if (!follow_order(entries_, chain_at(earlier), entries_[map])) return std::nullopt;
    std::optional<Chain> joined = join(entries_, chain_at(earlier), {entries_, map});
    if (!joined) layout = original;
    return joined;
  }

  // Whole chains meet wherever they can, if one reads what the other reads or writes.
  void join_neighbours_of(uint32_t node) {
    if (!is_chain(node)) return;
    std::vector<uint32_t> neighbours = graph_.predecessors(node);
    const int64_t volume = volume_of(chain_at(node).space);
    for (const uint32_t member : chain_at(node).members) {
      for (const uint32_t reader : graph_.fellow_readers(member)) {
        if (volume >= kLeastSharedElements && share_a_read(member, reader, volume)) {
          neighbours.push_back(reader);
        }
      }
    }
    for (const uint32_t neighbour : neighbours) {
      const uint32_t other = graph_.node_of(neighbour);
      if (other == node || !is_chain(other)) continue;
      std::optional<Chain> joined = join(entries_, chain_at(other), chain_at(node));
      if (joined && merge_near(node, other, node)) chain_at(node) = *std::move(joined);
    }
  }

  // A broadcast is too small to count.
  bool share_a_read(uint32_t first, uint32_t second, int64_t volume) const {
    return std::ranges::any_of(entries_[first].accesses, [&](const Access& one) {
      return one.bytes >= volume &&
             std::ranges::any_of(entries_[second].accesses, [&](const Access& other) {
               return one.block.key() == other.block.key() && one.offset == other.offset;
             });
    });
  }

  const Access& access_of(uint32_t carrier, const Port& port) const {
    return entries_[carrier].accesses[port.access];
  }

  // Whether the chain meets the carrier at that port, element by element, and nowhere else. There
  // it must make the `use` that saves a trip through memory.
  bool fits_port(const Chain& chain, uint32_t carrier, const Port& port, Use use) const {
    if (volume_of(chain.space) != port.count) return false;
    const Access& shared = access_of(carrier, port);
    const Traversal dense(shared, port.dtype, chain.space);
    bool used = false;
    const bool fits = all_tensors(entries_, chain, [&](const MapTensor& tensor) {
      return std::ranges::all_of(entries_[carrier].accesses, [&](const Access& access) {
        if (!access.conflicts(tensor.access())) return true;
        used = used || tensor.access().use == use;
        return &access == &shared && tensor.in(chain.space) == dense;
      });
    });
    return fits && used;
  }

  bool touches(const Chain& chain, const Access& access) const {
    return !all_tensors(entries_, chain, [&](const MapTensor& tensor) {
      return !tensor.access().conflicts(access);
    });
  }

  void attach_before(uint32_t carrier, bool sweeps) {
    const auto* dispatch = std::get_if<Dispatch>(&entries_[carrier].work);
    if (dispatch == nullptr || !dispatch->input || dispatch->sweeps_rows != sweeps) return;
    for (const uint32_t node : graph_.predecessors(carrier)) {
      if (!is_chain(node)) continue;
      Chain& chain = chain_at(node);
      if (chain.members.size() <= kMaxBefore && !keeps_bits(entries_, chain) &&
          fits_port(chain, carrier, *dispatch->input, Use::Write) &&
          merge_near(carrier, node, carrier)) {
        groups_[carrier].before = std::move(chain);
        return;
      }
    }
  }

  void attach_after(uint32_t carrier) {
    const auto* dispatch = std::get_if<Dispatch>(&entries_[carrier].work);
    if (dispatch == nullptr || !dispatch->output) return;
    Group& group = groups_[carrier];
    for (const uint32_t node : graph_.successors(carrier)) {
      if (!is_chain(node)) continue;
      std::optional<Chain> after = extend_after(group, *dispatch, chain_at(node));
      if (after && merge_near(carrier, node, carrier)) group.after = *std::move(after);
    }
    if (!dispatch->sweeps_rows) return;
    for (const uint32_t node : graph_.successors(carrier)) {
      if (!is_chain(node)) continue;
      const std::optional<Extents> space = sweep_space(group, *dispatch, chain_at(node));
      if (!space || !merge_near(carrier, node, carrier)) continue;
      group.sweep = std::move(chain_at(node));
      group.sweep.space = *space;
      return;
    }
  }

  std::optional<Chain> extend_after(const Group& group, const Dispatch& dispatch,
                                    const Chain& chain) const {
    if (!fits_port(chain, *group.carrier, *dispatch.output, Use::Read) ||
        !all_tensors(entries_, chain, [&](const MapTensor& tensor) {
          return !touches(group.before, tensor.access());
        })) {
      return std::nullopt;
    }
    std::optional<Chain> after = group.after.empty() ? chain : join(entries_, group.after, chain);
    if (!after || after->members.size() > kMaxAfter) return std::nullopt;
    if (dispatch.crowded && !is_light(*after, *group.carrier, *dispatch.output))
      return std::nullopt;
    return after;
  }

  // A crowded kernel has too few threads to hide the latency of loads, least of all on matrix
  // cores. And a function of the math library there has made a whole product ten times slower.
  bool is_light(const Chain& after, uint32_t carrier, const Port& port) const {
    const size_t most_loads = port.dtype == DType::F32 ? 1 : 0;
    return find_loads(entries_, after, &access_of(carrier, port)).size() <= most_loads &&
           std::ranges::all_of(after.members, [&](uint32_t member) {
             return get<Map>(entries_[member].work).formula->include == nullptr;
           });
  }

  bool overwrites_its_input(const Chain& chain, const Access* written) const {
    return std::ranges::any_of(find_loads(entries_, chain, written),
                               [&](const Access* load) { return touches(chain, *load); });
  }

  // The space in which the chain can sweep the carrier's rows. A sweep computes `before` again, and
  // every thread of a row computes `after`, so neither may change its own input.
  std::optional<Extents> sweep_space(const Group& group, const Dispatch& dispatch,
                                     const Chain& chain) const {
    const Port& input = *dispatch.input;
    const Port& output = *dispatch.output;
    const uint32_t length = input.count / output.count;
    if (length == 1 || volume_of(chain.space) != input.count ||
        overwrites_its_input(group.before, nullptr) ||
        overwrites_its_input(group.after, &access_of(*group.carrier, output))) {
      return std::nullopt;
    }
    const auto whole = group.before.empty() ? chain : join(entries_, group.before, chain);
    if (!whole) return std::nullopt;
    const auto space =
        refine(whole->space, output.count == 1 ? Extents{length} : Extents{length, output.count});
    bool used = false;
    const auto fits = [&](const MapTensor& tensor) {
      const auto reads_own_row = [&](const Access& results, DType dtype) {
        used = true;
        return !tensor.access().writes() &&
               tensor.in(*space) == Traversal(results, dtype, *space, length);
      };
      const auto fits_carrier = [&](const Access& access) {
        if (!access.conflicts(tensor.access())) return true;
        if (&access == &access_of(*group.carrier, output))
          return reads_own_row(access, output.dtype);
        return &access == &access_of(*group.carrier, input) &&
               tensor.in(*space) == Traversal(access, input.dtype, *space);
      };
      const auto fits_after = [&](const MapTensor& other) {
        const Traversal dense(other.access(), other.value->dtype, group.after.space);
        return !other.access().conflicts(tensor.access()) ||
               (other.in(group.after.space) == dense && reads_own_row(other.access(), dense.dtype));
      };
      return std::ranges::all_of(entries_[*group.carrier].accesses, fits_carrier) &&
             all_tensors(entries_, group.after, fits_after);
    };
    return space && all_tensors(entries_, chain, fits) && used ? space : std::nullopt;
  }

  std::span<Entry> entries_;
  Graph graph_;
  std::vector<Group> groups_;  // by node
};

}  // namespace

std::vector<Group> find_groups(std::span<Entry> entries) { return Grouper(entries).run(); }

}  // namespace keel::runtime
