#include "runtime/fusion/lowering.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/fusion/chains.h"
#include "runtime/tape/cost.h"
#include "support/overrides.h"

namespace keel::runtime {
namespace {

using codegen::Program;
using From = Program::Input::From;
using Walk = Program::Walk;

// Below this a kernel's time is all latency, so few general variants serve every layout.
constexpr int64_t kSmallCount = 8192;
// From here on, a kernel's time is that of its memory traffic.
constexpr int64_t kLargeCount = 2 * kMiB;

// Builds one program. First come its nodes, then how it walks, and last its arguments.
class Lowering {
 public:
  Lowering(std::span<const Entry> entries, const Extents& space, Program& program)
      : entries_(entries), space_(space), count_(volume_of(space)), program_(program) {
    program_ = {};
  }

  // The first node is what the carrier computed.
  void receive(uint32_t carrier, const Port& port, bool stored) {
    program_.given.push_back(DType::F32);
    const Traversal dense(entries_[carrier].accesses[port.access], port.dtype, space_);
    add_node({&codegen::kCopy, port.dtype, port.dtype, {{From::Given, 0}}},
             slot_of(dense, carrier, port.access), stored);
  }

  // The carrier gets the newest value of its port.
  void hand_over(uint32_t carrier, const Port& port) {
    const Traversal dense(entries_[carrier].accesses[port.access], port.dtype, space_);
    program_.results.push_back(slots_[slot_of(dense, carrier, port.access)].newest);
  }

  // What `rows` has computed is taken from there and not from memory.
  void add(const std::vector<Link>& links, Lowering* rows = nullptr) {
    for (const Link& link : links) {
      const Entry& entry = entries_[link.entry];
      const Map& map = get<Map>(entry.work);
      Program::Node node{map.formula, map.compute, map.values[0].dtype, {}};
      for (size_t i = 1; i < map.values.size(); ++i) {
        node.inputs.push_back(input_of(link.entry, i, rows));
      }
      add_node(node, slot_of({entry, map.values[0], space_}, link.entry, 0), link.stored);
    }
  }

  void walk_alone(const Stage& stage, const gpu::Capabilities& device) {
    drop_temporaries();
    const Map& first = get<Map>(entries_[stage.links[0].entry].work);
    if (stage.links.size() == 1 && is_plain_copy(first) && first.compute != DType::Bool) {
      move_bits();
    }
    merge_dimensions();
    if (count_ < kSmallCount) {
      walk_generally();
      return;
    }
    tile_transposes();
    const int64_t widest = walk_quickly(has_vectors());
    program_.workgroup_size = overridable("map.workgroup_size", 256);
    // A thread needs about this many bytes of each operand in flight to cover memory's latency.
    const int64_t bytes = overridable("map.bytes_per_thread", device.software ? 1 : 16);
    program_.unroll = std::clamp<int64_t>(bytes / (widest * program_.lanes), 1, 4);
  }

  // The carrier decides the order, so a large tensor that lies along another dimension would be
  // slow.
  bool walk_with(const Port& port) {
    drop_temporaries();
    merge_dimensions();
    if (port.lanes > 1 && !has_vectors()) return false;
    walk_quickly(port.lanes > 1);
    return count_ < kSmallCount ||
           std::ranges::all_of(
               slots_, [](const Slot& slot) { return slot.traversal.strides[0] <= 1; });
  }

  // Each of a carrier's loads would then wait for the store before it, with few bytes in flight.
  bool stores_one_by_one() const {
    return program_.lanes == 1 && count_ >= kLargeCount &&
           std::ranges::any_of(slots_, [](const Slot& slot) { return slot.tensor.stored >= 0; });
  }

  void bind(PlannedEntry& planned, const gpu::Capabilities& device) {
    int64_t bytes = 0;
    for (const Slot& slot : slots_) {
      program_.tensors.push_back(slot.tensor);
      const Use written = slot.tensor.loaded ? Use::Update : Use::Write;
      const Use use = slot.tensor.stored < 0 ? Use::Read : written;
      planned.touches.push_back({slot.entry, slot.access, use, planned.arguments.append_address()});
      bytes += std::min(access_of(slot).bytes, count_ * size_of(slot.tensor.dtype)) *
               (use == Use::Update ? 2 : 1);
    }
    append_numbers(planned);
    append_layout(planned.arguments);
    planned.groups = ceil_div(count_ / program_.lanes, program_.workgroup_size * program_.unroll);
    planned.seconds +=
        estimate_seconds(device, 10.0 * static_cast<double>(count_ * program_.nodes.size()),
                         static_cast<double>(bytes));
  }

 private:
  // The elements that one or more operands visit.
  struct Slot {
    Traversal traversal;
    uint32_t entry = 0;
    uint8_t access = 0;
    Program::Tensor tensor;
    int8_t newest = -1;  // the last node that wrote them
  };

  const Access& access_of(const Slot& slot) const {
    return entries_[slot.entry].accesses[slot.access];
  }

  size_t slot_of(const Traversal& traversal, uint32_t entry, uint8_t access) {
    const auto found = std::ranges::find(slots_, traversal, &Slot::traversal);
    if (found != slots_.end()) return found - slots_.begin();
    slots_.push_back({traversal, entry, access, {.dtype = traversal.dtype}});
    return slots_.size() - 1;
  }

  Program::Input input_of(uint32_t index, uint8_t position, Lowering* rows) {
    const Entry& entry = entries_[index];
    const Map& map = get<Map>(entry.work);
    const Map::Value& value = map.values[position];
    if (value.access == Map::Value::kNumber) {
      const uint8_t bytes = codegen::is_wide(map.compute) ? 8 : 4;
      numbers_.push_back({index, position, bytes});
      return {From::Number, static_cast<uint8_t>(numbers_.size() - 1)};
    }
    if (rows != nullptr) {
      if (const auto given = rows->pass_on(entry.accesses[value.access], program_)) return *given;
    }
    const size_t at = slot_of({entry, value, space_}, index, value.access);
    Slot& slot = slots_[at];
    if (slot.newest >= 0) return {From::Node, static_cast<uint8_t>(slot.newest)};
    slot.tensor.loaded = true;
    return {From::Tensor, static_cast<uint8_t>(at)};
  }

  std::optional<Program::Input> pass_on(const Access& wanted, Program& reader) {
    const auto found = std::ranges::find_if(slots_, [&](const Slot& slot) {
      return slot.newest >= 0 && slot.traversal.block == wanted.block.key() &&
             slot.traversal.offset == wanted.offset;
    });
    if (found == slots_.end()) return std::nullopt;
    auto& results = program_.results;
    const size_t index = std::ranges::find(results, found->newest) - results.begin();
    if (index == results.size()) {
      results.push_back(found->newest);
      reader.given.push_back(found->tensor.dtype);
    }
    return Program::Input{From::Given, static_cast<uint8_t>(index)};
  }

  void add_node(const Program::Node& node, size_t slot, bool stored) {
    Slot& output = slots_[slot];
    output.newest = static_cast<int8_t>(program_.nodes.size());
    if (stored) output.tensor.stored = output.newest;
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
    return strides[0] == 1 && slot.traversal.offset % (4 * size_of(slot.tensor.dtype)) == 0 &&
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

  bool has_vectors() const {
    return space_[0] % 4 == 0 && std::ranges::all_of(slots_, [](const Slot& slot) {
             return slot.tensor.stored < 0 || is_packed(slot);
           });
  }

  // Returns the size of the widest element that changes along the walk.
  int64_t walk_quickly(bool vectors) {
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
    return widest;
  }

  void append_numbers(PlannedEntry& planned) const {
    const uint64_t placeholder = 0;
    for (const uint8_t bytes : {8, 4}) {
      for (PlannedEntry::Number number : numbers_) {
        if (number.bytes != bytes) continue;
        number.argument = planned.arguments.append(&placeholder, bytes, bytes);
        planned.numbers.push_back(number);
      }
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

  std::span<const Entry> entries_;
  Extents space_;
  int64_t count_;
  Program& program_;
  std::vector<Slot> slots_;
  std::vector<PlannedEntry::Number> numbers_;
};

}  // namespace

PlannedEntry lower(std::span<const Entry> entries, const Stage& stage,
                   const gpu::Capabilities& device, codegen::Program& program) {
  Lowering lowering(entries, stage.space, program);
  lowering.add(stage.links);
  lowering.walk_alone(stage, device);
  PlannedEntry planned{.source = stage.links.back().entry};
  lowering.bind(planned, device);
  return planned;
}

std::optional<PlannedEntry> lower(std::span<const Entry> entries, const CarriedStages& stages,
                                  const gpu::Capabilities& device, codegen::Cargo& cargo) {
  const Dispatch& carrier = get<Dispatch>(entries[stages.carrier].work);
  cargo = {};
  std::optional<Lowering> before;
  std::optional<Lowering> after;
  std::optional<Lowering> sweep;
  if (carrier.input && !stages.before.links.empty()) {
    before.emplace(entries, stages.before.space, cargo.input.emplace());
    before->add(stages.before.links);
    before->hand_over(stages.carrier, *carrier.input);
    if (!before->walk_with(*carrier.input) || before->stores_one_by_one()) return std::nullopt;
  }
  if (carrier.output && (!stages.after.links.empty() || !stages.sweep.links.empty())) {
    const Extents space =
        stages.after.links.empty() ? Extents{carrier.output->count} : stages.after.space;
    after.emplace(entries, space, cargo.output.emplace());
    after->receive(stages.carrier, *carrier.output, stages.stores_output);
    after->add(stages.after.links);
    if (carrier.input && !stages.sweep.links.empty()) {
      sweep.emplace(entries, stages.sweep.space, cargo.sweep.emplace());
      sweep->add(stages.sweep.links, &*after);
      if (!sweep->walk_with(*carrier.input)) return std::nullopt;
    }
    if (!after->walk_with(*carrier.output)) return std::nullopt;
  }
  PlannedEntry planned{.source = stages.carrier,
                       .replaces_input = before.has_value(),
                       .replaces_output = after.has_value()};
  planned.arguments.append_address();  // Cargo' first member, which aligns it
  for (std::optional<Lowering>* stage : {&before, &after, &sweep}) {
    if (*stage) (*stage)->bind(planned, device);
  }
  return planned;
}

}  // namespace keel::runtime
