#include "runtime/lowering.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/chains.h"
#include "runtime/cost.h"
#include "support/tuning.h"

namespace keel::runtime {
namespace {

using codegen::Program;
using From = Program::Input::From;
using Walk = Program::Walk;

// Below this a kernel's time is all latency, so few general variants serve every layout.
constexpr int64_t kSmallCount = 8192;

class Lowering {
 public:
  Lowering(std::span<const Link> links, const Extents& space, Program& program)
      : space_(space), program_(program) {
    program_.nodes.clear();
    program_.tensors.clear();
    slots_.reserve(links.size() * 3);
    for (const Link& link : links) add_node(link);
    drop_temporaries();
    const Map& first = get<Map>(links[0].entry->work);
    if (links.size() == 1 && is_plain_copy(first) && first.compute != DType::Bool) move_bits();
    merge_dimensions();
    for (const uint32_t size : space_) count_ *= size;
  }

  Entry finish(const gpu::Capabilities& device) {
    if (count_ < kSmallCount) {
      walk_generally();
    } else {
      tile_transposes();
      walk_quickly(device);
    }
    Entry entry;
    Dispatch& dispatch = entry.work.emplace<Dispatch>();
    entry.accesses.reserve(slots_.size());
    int64_t bytes = 0;
    for (const Slot& slot : slots_) {
      program_.tensors.push_back(slot.tensor);
      Access& access = entry.accesses.emplace_back(*slot.access);
      access.argument = dispatch.arguments.append_address();
      access.use = slot.tensor.stored < 0 ? Use::Read : Use::Write;
      if (slot.tensor.loaded) access.siblings = 0;
      if (slot.tensor.loaded && slot.tensor.stored >= 0) access.use = Use::Update;
      bytes += std::min(access.bytes, count_ * size_of(slot.tensor.dtype)) *
               (access.use == Use::Update ? 2 : 1);
    }
    append_numbers(dispatch.arguments);
    append_layout(dispatch.arguments);
    dispatch.groups = ceil_div(count_ / program_.lanes, program_.workgroup_size * program_.unroll);
    entry.seconds =
        estimate_seconds(device, 10.0 * static_cast<double>(count_ * program_.nodes.size()),
                         static_cast<double>(bytes));
    return entry;
  }

 private:
  // The elements that one or more operands visit.
  struct Slot {
    Traversal traversal;
    const Access* access = nullptr;
    Program::Tensor tensor;
    int8_t newest = -1;  // the last node that wrote them
  };
  struct Number {
    int64_t bits;
    bool wide;
  };

  size_t slot_of(const Entry& entry, const Map::Value& value) {
    const Traversal traversal(entry, value, space_);
    const auto found = std::ranges::find(slots_, traversal, &Slot::traversal);
    if (found != slots_.end()) return found - slots_.begin();
    slots_.push_back({traversal, &entry.accesses[value.access], {.dtype = value.dtype}});
    return slots_.size() - 1;
  }

  void add_node(const Link& link) {
    const Map& map = get<Map>(link.entry->work);
    Program::Node node{map.formula, map.compute, map.values[0].dtype, {}};
    for (size_t i = 1; i < map.values.size(); ++i) {
      const Map::Value& value = map.values[i];
      if (value.access == Map::Value::kNumber) {
        node.inputs.push_back({From::Number, static_cast<uint8_t>(numbers_.size())});
        numbers_.push_back({value.number, codegen::is_wide(map.compute)});
        continue;
      }
      const size_t index = slot_of(*link.entry, value);
      Slot& slot = slots_[index];
      if (slot.newest >= 0) {
        node.inputs.push_back({From::Node, static_cast<uint8_t>(slot.newest)});
      } else {
        slot.tensor.loaded = true;
        node.inputs.push_back({From::Tensor, static_cast<uint8_t>(index)});
      }
    }
    Slot& output = slots_[slot_of(*link.entry, map.values[0])];
    output.newest = static_cast<int8_t>(program_.nodes.size());
    if (link.stored) output.tensor.stored = output.newest;
    program_.nodes.push_back(node);
  }

  void drop_temporaries() {
    std::array<uint8_t, Program::kMaxTensors> renumbered{};
    size_t kept = 0;
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (!slots_[i].tensor.loaded && slots_[i].tensor.stored < 0) continue;
      renumbered.at(i) = kept;
      slots_[kept++] = slots_[i];
    }
    slots_.resize(kept);
    for (Program::Node& node : program_.nodes) {
      for (Program::Input& input : node.inputs) {
        if (input.from == From::Tensor) input.index = renumbered.at(input.index);
      }
    }
  }

  void move_bits() {
    Program::Node& node = program_.nodes[0];
    node.compute = node.output = bits_of_size(size_of(node.compute));
    for (Slot& slot : slots_) slot.tensor.dtype = node.compute;
  }

  void merge_dimensions() {
    for (size_t dim = space_.size() - 1; dim > 0; --dim) {
      if (!std::ranges::all_of(slots_, [&](const Slot& slot) {
            const Extents& strides = slot.traversal.strides;
            return strides[dim] == uint64_t{strides[dim - 1]} * space_[dim - 1];
          })) {
        continue;
      }
      space_[dim - 1] *= space_[dim];
      space_.erase(dim);
      for (Slot& slot : slots_) slot.traversal.strides.erase(dim);
    }
  }

  bool is_dense(const Slot& slot) const {
    uint64_t expected = 1;
    for (size_t dim = 0; dim < space_.size(); expected *= space_[dim++]) {
      if (slot.traversal.strides[dim] != expected) return false;
    }
    return true;
  }

  static bool is_packed(const Slot& slot) {
    const Extents& strides = slot.traversal.strides;
    return strides[0] == 1 && slot.access->offset % (4 * size_of(slot.tensor.dtype)) == 0 &&
           std::all_of(strides.begin() + 1, strides.end(), [](uint32_t s) { return s % 4 == 0; });
  }

  // Splits dimension `from` and puts its inner `size` elements before dimension `to`.
  void hoist(size_t from, size_t to, uint32_t size) {
    space_[from] /= size;
    space_.insert(to, size);
    for (Slot& slot : slots_) {
      Extents& strides = slot.traversal.strides;
      const uint32_t stride = strides[from];
      strides[from] *= size;
      strides.insert(to, stride);
    }
  }

  // If an input lies in memory along another dimension than the output does, neighbouring threads
  // take a small square of the two, so that both sides use whole cache sectors.
  void tile_transposes() {
    for (const Slot& slot : slots_) {
      const Extents& strides = slot.traversal.strides;
      const size_t along = std::ranges::find(strides, 1U) - strides.begin();
      if (strides[0] < 2 || along == strides.size() || space_.size() + 2 > kMaxRank) continue;
      const uint32_t width = largest_divisor(space_[0], 16);
      const uint32_t height = largest_divisor(space_[along], 32);
      if (width < 4 || height < 4) return;
      hoist(along, 0, height);
      hoist(1, 0, width);
      return;
    }
  }

  // One that is a multiple of 4 if there is any, since vectors need that.
  static uint32_t largest_divisor(uint32_t size, uint32_t most) {
    const uint32_t step = size % 4 == 0 && most >= 4 ? 4 : 1;
    uint32_t divisor = most / step * step;
    while (size % divisor != 0) divisor -= step;
    return divisor;
  }

  void walk_generally() {
    const bool dense = std::ranges::all_of(slots_, [&](const Slot& s) { return is_dense(s); });
    program_.rank = dense ? 1 : std::max<size_t>(std::bit_ceil(space_.size()), 2);
    program_.lanes = program_.unroll = 1;
    program_.workgroup_size = 128;
    space_.resize(program_.rank, 1);
    for (Slot& slot : slots_) {
      slot.tensor.walk = dense ? Walk::Dense : Walk::Strided;
      slot.traversal.strides.resize(program_.rank, 0);
    }
  }

  void walk_quickly(const gpu::Capabilities& device) {
    const bool vectors = space_[0] % 4 == 0 && std::ranges::all_of(slots_, [](const Slot& slot) {
                           return slot.tensor.stored < 0 || is_packed(slot);
                         });
    int64_t widest = 1;
    for (Slot& slot : slots_) {
      const Extents& strides = slot.traversal.strides;
      const bool whole = !vectors || is_packed(slot);
      Walk& walk = slot.tensor.walk;
      if (std::ranges::all_of(strides, [](uint32_t stride) { return stride == 0; })) {
        walk = Walk::Single;
      } else if (whole && is_dense(slot)) {
        walk = Walk::Dense;
      } else if (vectors && strides[0] == 0) {
        walk = Walk::Repeated;
      } else {
        walk = vectors && whole ? Walk::Packed : Walk::Strided;
      }
      if (walk != Walk::Single) widest = std::max(widest, size_of(slot.tensor.dtype));
    }
    program_.rank = space_.size();
    program_.lanes = vectors ? 4 : 1;
    program_.workgroup_size = tuned("map.workgroup_size", 256);
    // A thread needs about this many bytes of each operand in flight to cover memory's latency.
    const int64_t bytes = tuned("map.bytes_per_thread", device.software ? 1 : 16);
    program_.unroll = std::clamp<int64_t>(bytes / (widest * program_.lanes), 1, 4);
  }

  void append_numbers(Arguments& arguments) const {
    for (const Number& number : numbers_) {
      if (number.wide) arguments.append(&number.bits, 8, 8);
    }
    for (const Number& number : numbers_) {
      const auto low = static_cast<uint32_t>(number.bits);
      if (!number.wide) arguments.append(&low, 4, 4);
    }
  }

  void append_layout(Arguments& arguments) const {
    const auto vectors = static_cast<uint32_t>(count_ / program_.lanes);
    arguments.append(&vectors, 4, 4);
    for (size_t dim = 0; dim + 1 < space_.size(); ++dim) {
      const Divisor size(space_[dim]);
      arguments.append(&size, sizeof(size), 4);
    }
    for (const Slot& slot : slots_) {
      const Extents& strides = slot.traversal.strides;
      if (slot.tensor.has_strides()) arguments.append(strides.data(), strides.size() * 4, 4);
    }
  }

  Extents space_;
  Program& program_;
  std::vector<Slot> slots_;
  std::vector<Number> numbers_;
  int64_t count_ = 1;
};

}  // namespace

Entry lower(std::span<const Link> links, const Extents& space, const gpu::Capabilities& device,
            codegen::Program& program) {
  return Lowering(links, space, program).finish(device);
}

}  // namespace keel::runtime
