#include "runtime/capture/recording.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "runtime/stream_state.h"
#include "runtime/tape/origins.h"

namespace keel::runtime {
namespace {

// A recording within both bounds is never parted by a window's end: the GPU would gain less from
// the earlier start than a second submission costs.
constexpr size_t kShortSteps = 256;
constexpr double kShortSeconds = 0.002;

bool same(const Access& a, const Access& b) {
  return a.block.id == b.block.id && a.offset == b.offset && a.bytes == b.bytes && a.use == b.use &&
         a.argument == b.argument && a.siblings == b.siblings;
}

bool same(const Dispatch& a, const Dispatch& b) {
  return a.kernel->hash == b.kernel->hash && a.groups == b.groups &&
         std::ranges::equal(std::span(a.arguments.data(), a.arguments.size()),
                            std::span(b.arguments.data(), b.arguments.size()));
}

bool same(const Map& a, const Map& b) {
  const auto same_value = [](const Map::Value& x, const Map::Value& y) {
    return x.access == y.access && x.dtype == y.dtype && x.number == y.number;
  };
  return a.formula == b.formula && a.compute == b.compute && a.layout == b.layout &&
         std::ranges::equal(a.values, b.values, same_value);
}

bool same(const Entry& a, const Entry& b) {
  const auto same_access = [](const Access& x, const Access& y) { return same(x, y); };
  if (a.work.index() != b.work.index() ||
      !std::ranges::equal(a.accesses, b.accesses, same_access)) {
    return false;
  }
  if (const auto* map = std::get_if<Map>(&a.work)) return same(*map, get<Map>(b.work));
  if (const auto* kernel = std::get_if<Dispatch>(&a.work)) {
    return same(*kernel, get<Dispatch>(b.work));
  }
  const std::byte* first = get<Upload>(a.work).bytes.get();
  const std::byte* second = get<Upload>(b.work).bytes.get();
  if (first == nullptr || second == nullptr) return first == second;
  return std::memcmp(first, second, a.accesses[0].bytes) == 0;
}

std::string label(const Entry& entry) {
  if (const auto* map = std::get_if<Map>(&entry.work)) return map->formula->name;
  if (const auto* dispatch = std::get_if<Dispatch>(&entry.work)) return dispatch->kernel->name;
  return "an upload";
}

void set_number(Map& map, double number) {
  for (Map::Value& value : map.values) {
    if (value.access == Map::Value::kNumber) {
      value.number = std::bit_cast<int32_t>(static_cast<float>(number));
    }
  }
}

}  // namespace

bool Recording::fits() const {
  if (stream_ == nullptr) return true;
  Stream::State& state = stream_->state();
  const std::scoped_lock lock(state.mutex);
  return state.spill || state.blocks.bytes.current + peak_bytes_ <= state.limit;
}

std::optional<std::string> Recording::difference(const Recording& other) const {
  for (size_t i = 0; i < std::min(size(), other.size()); ++i) {
    const Step& a = steps_[i];
    const Step& b = other.steps_[i];
    if (a.source != b.source || a.source_offset != b.source_offset || !same(a.entry, b.entry)) {
      return fmt::format("operation {} of {} ({}) changed", i + 1, size(), label(a.entry));
    }
  }
  if (size() != other.size()) return fmt::format("{} operations became {}", size(), other.size());
  if (stream_ != other.stream_ || segment_ends_ != other.segment_ends_ ||
      !std::ranges::equal(slots_, other.slots_, {}, &Slot::bytes, &Slot::bytes)) {
    return "the tensors that it creates changed";
  }
  return std::nullopt;
}

Recording::Replay::Replay(const Recording& recording)
    : recording_(&recording),
      created_(recording.slots_.size()),
      families_(recording.families_ + 1) {
  // Siblings of one replay are no siblings of another's.
  for (size_t i = 1; i < families_.size(); ++i) {
    const Siblings fresh;
    families_[i] = Siblings::current();
  }
}

Recording::Replay::~Replay() {
  for (const Created& created : created_) {
    if (created.owned) recording_->stream_->release(created.block);
  }
}

memory::Pointer Recording::Replay::block_of(uint32_t slot) {
  Created& created = created_[slot];
  if (created.block.is_null()) {
    created = {recording_->stream_->allocate(recording_->bytes_of(slot)), true};
  }
  return created.block;
}

memory::Pointer Recording::Replay::take(uint32_t slot) {
  const memory::Pointer block = block_of(slot);
  created_[slot].owned = false;
  return block;
}

Entry Recording::Replay::instantiate(size_t index, const Sources& sources) {
  Stream& stream = *recording_->stream_;
  const Step& step = recording_->steps_[index];
  Entry entry = step.entry;
  entry.origin = next_origin();
  for (Access& access : entry.accesses) {
    const uint32_t slot = access.block.id;
    const std::optional<uint32_t> input = recording_->slots_[slot].input;
    const memory::Pointer start =
        input ? memory::Pointer::from_raw(sources.inputs[*input]) : block_of(slot);
    const Access live = stream.access(start + access.offset, access.bytes, access.use);
    access.block = live.block;
    access.offset = live.offset;
    access.siblings = families_[access.siblings];
  }
  auto* dispatch = std::get_if<Dispatch>(&entry.work);
  if (!step.source) return entry;

  if (dispatch != nullptr) {
    Philox key = sources.generators[*step.source];
    key.offset += step.source_offset;
    std::memcpy(dispatch->arguments.data() + dispatch->random_argument.value(), &key, sizeof key);
  } else if (auto* map = std::get_if<Map>(&entry.work)) {
    set_number(*map, sources.numbers[*step.source]);
  } else {
    // An entry holds no more than a chunk, which is copied as one piece.
    const std::byte* source = sources.inputs[*step.source] + step.source_offset;
    stream.finish_downloads(source, entry.accesses[0].bytes);
    auto pieces = stream.state().worker.uploads().copy(source, entry.accesses[0].bytes);
    entry.work = Upload{std::move(pieces.at(0).data)};
  }
  return entry;
}

void Recording::Replay::append_until(size_t end, const Sources& sources) {
  for (; step_ < end; ++step_) {
    recording_->stream_->record(instantiate(step_, sources));
    for (const uint32_t slot : recording_->steps_[step_].frees) {
      created_[slot].owned = false;
      recording_->stream_->release(created_[slot].block);
    }
  }
}

// Windows end where replays do, so that they repeat and their plans can be reused.
void Recording::Replay::append_segment(const Sources& sources) {
  const Recording& recording = *recording_;
  const size_t begin = segment_ == 0 ? 0 : recording.segment_ends_[segment_ - 1];
  const size_t end = recording.segment_ends_.at(segment_++);
  if (begin == end) return;
  Stream::State& state = recording.stream_->state();
  state.worker.mailbox().raise(Mailbox::Kind::Fatal);
  {
    std::unique_lock lock(state.mutex);
    state.keep_all_promises(lock);
  }
  const bool is_short = recording.size() <= kShortSteps && recording.seconds_ <= kShortSeconds;
  for (size_t index = begin; index < end; ++index) {
    Entry entry = instantiate(index, sources);
    {
      const std::scoped_lock lock(state.mutex);
      const bool is_due = state.tape.append(std::move(entry));
      for (const uint32_t slot : recording.steps_[index].frees) {
        created_[slot].owned = false;
        if (const auto block = state.blocks.destroy(created_[slot].block.block())) {
          state.tape.free(*block);
        }
      }
      const bool is_last = index + 1 == recording.size();
      const bool cuts = is_short ? is_due && is_last : is_due || is_last;
      if (!cuts && state.tape.size() < Tape::kMaxEntries) continue;
      state.worker.enqueue(is_last ? state.tape.cut(false) : state.tape.cut_at_bound(), false);
    }
    state.worker.throttle();
  }
}

}  // namespace keel::runtime
