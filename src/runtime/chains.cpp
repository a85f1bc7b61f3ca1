#include "runtime/chains.h"

#include <algorithm>
#include <unordered_map>

#include "codegen/elementwise.h"

namespace keel::runtime {
namespace {

// A chain stays open, free to move later, until an entry that it cannot absorb depends on it.
class ChainFinder {
 public:
  explicit ChainFinder(std::span<const Entry> entries)
      : entries_(entries),
        chains_(entries.size()),
        open_(entries.size()),
        absorbed_(entries.size()) {}

  std::vector<Chain> run() && {
    for (uint32_t index = 0; index < entries_.size(); ++index) {
      const Entry& entry = entries_[index];
      const Map* map = std::get_if<Map>(&entry.work);
      absorbed_[index] = index;
      if (map != nullptr) chains_[index] = {{index}, sizes_of(*map), entry.accesses.size()};
      find_conflicts(entry);
      const bool joins = map != nullptr && !keeps_bits(entry);
      for (const uint32_t earlier : conflicts_) {
        open_[earlier] = false;
        if (joins) absorb(index, earlier);
      }
      if (joins) watch(index);
    }
    return std::move(chains_);
  }

 private:
  struct Touch {
    uint32_t entry;
    const Access* access;
  };

  uint32_t chain_of(uint32_t entry) {
    while (absorbed_[entry] != entry) entry = absorbed_[entry] = absorbed_[absorbed_[entry]];
    return entry;
  }

  void find_conflicts(const Entry& entry) {
    conflicts_.clear();
    reads_a_chain_ = false;
    for (const Access& access : entry.accesses) {
      const auto found = touches_.find(access.block.key());
      if (found == touches_.end()) continue;
      std::erase_if(found->second,
                    [&](const Touch& touch) { return !open_[chain_of(touch.entry)]; });
      for (const Touch& touch : found->second) {
        if (!access.conflicts(*touch.access)) continue;
        reads_a_chain_ = reads_a_chain_ || access.reads();
        const uint32_t chain = chain_of(touch.entry);
        if (std::ranges::find(conflicts_, chain) == conflicts_.end()) conflicts_.push_back(chain);
      }
    }
  }

  bool keeps_bits(const Entry& entry) const {
    const Map& map = get<Map>(entry.work);
    return is_plain_copy(map) && size_of(map.compute) == 2 && !reads_a_chain_;
  }

  // Whether each element of `later` depends on no element of `earlier` but its own.
  static bool aligned(const Entry& earlier, const Entry& later, const Extents& space) {
    for (const Map::Value& first : get<Map>(earlier.work).values) {
      for (const Map::Value& second : get<Map>(later.work).values) {
        if (first.access == Map::Value::kNumber || second.access == Map::Value::kNumber) continue;
        if (earlier.accesses[first.access].conflicts(later.accesses[second.access]) &&
            Traversal(earlier, first, space) != Traversal(later, second, space)) {
          return false;
        }
      }
    }
    return true;
  }

  void absorb(uint32_t index, uint32_t earlier) {
    Chain& chain = chains_[index];
    Chain& other = chains_[earlier];
    if (chain.members.size() + other.members.size() > kMaxMembers ||
        chain.accesses + other.accesses > codegen::Program::kMaxTensors) {
      return;
    }
    const std::optional<Extents> space = refine(chain.space, other.space);
    if (!space || !std::ranges::all_of(other.members, [&](uint32_t member) {
          return aligned(entries_[member], entries_[index], *space);
        })) {
      return;
    }
    chain.members.insert(chain.members.end(), other.members.begin(), other.members.end());
    std::ranges::sort(chain.members);
    chain.space = *space;
    chain.accesses += other.accesses;
    other.members.clear();
    absorbed_[earlier] = index;
  }

  void watch(uint32_t index) {
    open_[index] = true;
    for (const Access& access : entries_[index].accesses) {
      std::vector<Touch>& touches = touches_[access.block.key()];
      if (touches.size() == kMaxTouches) {
        open_[chain_of(touches.front().entry)] = false;
        touches.erase(touches.begin());
      }
      touches.push_back({index, &access});
    }
  }

  static constexpr size_t kMaxMembers = codegen::Program::kMaxNodes;
  // Bounds the search when many maps touch one block.
  static constexpr size_t kMaxTouches = 64;

  std::span<const Entry> entries_;
  std::vector<Chain> chains_;
  std::vector<bool> open_;
  std::vector<uint32_t> absorbed_;  // by which later entry's chain; itself if by none
  std::unordered_map<uint64_t, std::vector<Touch>> touches_;
  std::vector<uint32_t> conflicts_;
  bool reads_a_chain_ = false;
};

}  // namespace

std::vector<Chain> find_chains(std::span<const Entry> entries) {
  return ChainFinder(entries).run();
}

bool is_plain_copy(const Map& map) {
  return map.formula == &codegen::kCopy && map.values[1].access != Map::Value::kNumber &&
         map.values[0].dtype == map.compute && map.values[1].dtype == map.compute;
}

}  // namespace keel::runtime
