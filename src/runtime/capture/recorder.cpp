#include "runtime/capture/recorder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "runtime/stream_state.h"
#include "support/os/system.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

// Over 100,000 operations, which is more than any step that waits for Python has.
constexpr int64_t kMaxHostBytes = 64 * kMiB;

const void* start_of_block(memory::Pointer pointer) {
  return memory::Pointer(pointer.device(), pointer.block()).raw();
}

int64_t footprint(int64_t bytes) { return memory::Block{.bytes = bytes}.footprint(); }

// How far into the input the range starts, if it lies within it.
std::optional<int64_t> offset_in(const Recorder::Input& input, const void* start, int64_t bytes) {
  const int64_t offset = std::bit_cast<intptr_t>(start) - std::bit_cast<intptr_t>(input.start);
  if (offset < 0 || offset + bytes > input.bytes) return std::nullopt;
  return offset;
}

}  // namespace

Recorder::Recorder(Mode mode, std::vector<const void*> generators,
                   std::function<std::string()> whereabouts)
    : mode_(mode),
      generators_(std::move(generators)),
      whereabouts_(std::move(whereabouts)),
      has_drawn_(generators_.size()) {
  if (current() != nullptr) throw Error("keel: this thread is already being recorded");
  of_this_thread() = this;
}

Recorder::~Recorder() {
  if (current() == this) of_this_thread() = nullptr;
}

Recorder* Recorder::active() {
  auto* const recorder = dynamic_cast<Recorder*>(current());
  return recorder != nullptr && recorder->is_active() ? recorder : nullptr;
}

void Recorder::refuse_active(const char* reason) {
  if (Recorder* recorder = active()) recorder->refuse(reason + recorder->whereabouts_());
}

void Recorder::refuse(const std::string& reason) {
  if (!refusal_) refusal_ = reason;
}

// The stream's lock is held, so this must not ask for the whereabouts.
void Recorder::ran_out_of_memory() {
  if (is_active()) refuse("it ran out of memory");
}

void Recorder::allocated(Stream& stream, memory::Pointer block, int64_t bytes) {
  if (!is_active()) return;
  if (recording_.stream_ == nullptr) recording_.stream_ = &stream;
  if (recording_.stream_ != &stream) refuse("it uses two Keel devices");
  live_[block.raw()] = {.bytes = bytes};
}

void Recorder::left_the_tape(const char* what, bool waits) {
  if (mode_ == Mode::Run) return refuse_active(what);
  if (!waits) return;
  refuse_active(what);
  throw Error("keel: nothing runs while a graph is being captured, but {}", what);
}

uint32_t Recorder::add_input(const Input& input) {
  const auto index = static_cast<uint32_t>(inputs_.size());
  if (!input.on_host) {
    live_[start_of_block(memory::Pointer::from_raw(input.start))] = {.slot =
                                                                         recording_.slots_.size()};
  }
  recording_.slots_.push_back({.input = index});
  inputs_.push_back(input);
  is_uploaded_.push_back(false);
  return index;
}

void Recorder::hold(const void* start, int64_t bytes, Known& known) {
  Stream::State& state = recording_.stream_->state();
  {
    const std::scoped_lock lock(state.mutex);
    state.blocks.hold(memory::Pointer::from_raw(start).block());
  }
  if (!known.slot) {
    known.slot = recording_.slots_.size();
    recording_.slots_.emplace_back();
  }
  Recording::Slot& slot = recording_.slots_[*known.slot];
  slot.bytes = 0;
  slot.input = inputs_.size();
  inputs_.push_back({static_cast<const std::byte*>(start), bytes});
  is_uploaded_.push_back(false);
}

void Recorder::hold_survivors() {
  for (auto& [start, known] : live_) {
    if (known.slot && !recording_.slots_[*known.slot].input) hold(start, known.bytes, known);
  }
}

void Recorder::begin_segment(std::vector<Philox> generators) {
  segment_generators_ = std::move(generators);
  in_segment_ = true;
}

void Recorder::end_segment() {
  recording_.segment_ends_.push_back(size());
  in_segment_ = false;
}

std::optional<Recorder::Place> Recorder::locate(memory::Pointer start, int64_t bytes) {
  const auto found = live_.find(start_of_block(start));
  if (found == live_.end()) return std::nullopt;
  Known& known = found->second;
  if (!known.slot) {
    known.slot = recording_.slots_.size();
    recording_.slots_.push_back({.bytes = known.bytes});
  }
  const uint32_t slot = *known.slot;
  const std::optional<uint32_t> input = recording_.slots_[slot].input;
  if (!input) return Place{slot, start.offset()};
  const std::optional<int64_t> offset = offset_in(inputs_[*input], start.raw(), bytes);
  if (!offset) return std::nullopt;
  return Place{slot, *offset};
}

std::optional<Recorder::Place> Recorder::keep(memory::Pointer start, int64_t bytes) {
  const std::optional<Place> place = locate(start, bytes);
  if (place) recording_.slots_[place->slot].kept = true;
  return place;
}

bool Recorder::recorded(Stream& stream, const Entry& entry) {
  if (is_active()) add_step(stream, entry);
  return mode_ == Mode::Run;
}

void Recorder::add_step(Stream& stream, const Entry& entry) {
  if (recording_.stream_ == nullptr) recording_.stream_ = &stream;
  if (recording_.stream_ != &stream) return refuse("it uses two Keel devices");
  Recording::Step step{.entry = {entry.work, entry.accesses, entry.seconds}};
  for (Access& access : step.entry.accesses) {
    const memory::Pointer block(stream.state().index, access.block.id);
    if (mode_ == Mode::Withhold && !live_.contains(block.raw())) {
      hold(block.raw(), access.block.bytes, live_[block.raw()]);
    }
    const std::optional<Place> place = locate(block + access.offset, access.bytes);
    if (!place) {
      return refuse(fmt::format("it uses a tensor of {} that its guards cannot find{}",
                                format_size(access.block.bytes), whereabouts_()));
    }
    recording_.slots_[place->slot].last_step = size();
    access.block = {.id = place->slot};
    access.offset = place->offset;
    if (access.siblings != 0) {
      access.siblings = families_.try_emplace(access.siblings, families_.size() + 1).first->second;
    }
  }
  recording_.host_bytes_ += static_cast<int64_t>(sizeof(step) + entry.accesses.heap_bytes());
  if (auto* dispatch = std::get_if<Dispatch>(&step.entry.work)) describe_draw(step, *dispatch);
  if (auto* upload = std::get_if<Upload>(&step.entry.work)) describe_upload(step, *upload);
  if (recording_.host_bytes_ > kMaxHostBytes) {
    return refuse("its recording would take more than " + format_size(kMaxHostBytes));
  }
  recording_.seconds_ += entry.seconds;
  recording_.steps_.push_back(std::move(step));
}

void Recorder::describe_draw(Recording::Step& step, Dispatch& dispatch) {
  if (!dispatch.random_argument) return;
  std::byte* argument = dispatch.arguments.data() + *dispatch.random_argument;
  Philox key;
  std::memcpy(&key, argument, sizeof key);
  std::memset(argument, 0, sizeof key);
  const auto index =
      static_cast<size_t>(std::ranges::find(generators_, drawn_from_) - generators_.begin());
  if (index == generators_.size() || segment_generators_[index].seed != key.seed) {
    return refuse("it draws from a generator that it made or seeded" + whereabouts_());
  }
  has_drawn_[index] = true;
  step.source = index;
  step.source_offset = key.offset - segment_generators_[index].offset;
}

void Recorder::describe_upload(Recording::Step& step, Upload& upload) {
  const int64_t bytes = step.entry.accesses[0].bytes;
  for (uint32_t input = 0; input < inputs_.size(); ++input) {
    const auto offset = offset_in(inputs_[input], upload_source_, bytes);
    if (!inputs_[input].on_host || !offset) continue;
    if (step.source) return refuse("it uploads memory that two storages share" + whereabouts_());
    step.source = input;
    step.source_offset = *offset;
    is_uploaded_[input] = true;
  }
  if (step.source) return upload.bytes.reset();
  // A copy of its own, since the pool's would pin a whole chunk.
  recording_.host_bytes_ += bytes;
  const auto copy =
      std::make_shared<std::vector<std::byte>>(upload.bytes.get(), upload.bytes.get() + bytes);
  upload.bytes = {copy, copy->data()};
}

std::vector<Recorder::MapSummary> Recorder::maps_since(size_t first) const {
  std::vector<MapSummary> maps;
  for (size_t step = first; step < size(); ++step) {
    const Entry& entry = recording_.steps_[step].entry;
    const auto* map = std::get_if<Map>(&entry.work);
    if (map == nullptr) continue;
    MapSummary& summary = maps.emplace_back(step, map->formula->name);
    for (const Access& access : entry.accesses) summary.slots.push_back(access.block.id);
    if (!is_real(map->compute) || map->values.size() != entry.accesses.size() + 1) continue;
    const auto* number = std::ranges::find(map->values, Map::Value::kNumber, &Map::Value::access);
    summary.number = std::bit_cast<float>(static_cast<int32_t>(number->number));
  }
  return maps;
}

void Recorder::vary_number(size_t step, uint32_t index) {
  Recording::Step& varied = recording_.steps_.at(step);
  varied.source = index;
  for (Map::Value& value : get<Map>(varied.entry.work).values) value.number = 0;
}

std::optional<int64_t> Recorder::stray_bytes(std::span<const uint32_t> slots) const {
  std::vector<bool> expected(recording_.slots_.size());
  for (const uint32_t slot : slots) expected[slot] = true;
  std::optional<int64_t> largest;
  for (const auto& [start, known] : live_) {
    if (known.slot && (recording_.slots_[*known.slot].input || expected[*known.slot])) continue;
    largest = std::max(largest.value_or(0), known.bytes);
  }
  return largest;
}

// A temporary lives from its first use to its last, which is never longer than it did.
Recording Recorder::finish() {
  Recording& recording = recording_;
  recording.families_ = families_.size();
  int64_t live = 0;
  int64_t untouched = 0;
  for (size_t slot = 0; slot < recording.slots_.size(); ++slot) {
    const auto& [bytes, input, last_step, kept] = recording.slots_[slot];
    if (input) continue;
    if (!last_step) untouched += footprint(bytes);
    if (last_step && !kept) recording.steps_[*last_step].frees.push_back(slot);
  }
  std::vector<bool> seen(recording.slots_.size());
  for (const Recording::Step& step : recording.steps_) {
    for (const Access& access : step.entry.accesses) {
      if (!seen[access.block.id]) live += footprint(recording.bytes_of(access.block.id));
      seen[access.block.id] = true;
    }
    recording.peak_bytes_ = std::max(recording.peak_bytes_, live);
    for (const uint32_t slot : step.frees) live -= footprint(recording.bytes_of(slot));
  }
  recording.peak_bytes_ += untouched;
  return std::move(recording_);
}

}  // namespace keel::runtime
