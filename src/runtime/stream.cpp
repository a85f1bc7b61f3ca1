#include "runtime/stream.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "gpu/capabilities.h"
#include "runtime/background.h"
#include "runtime/stream_state.h"
#include "runtime/submit/stats.h"
#include "runtime/tape/origins.h"
#include "support/log.h"
#include "support/os/system.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

constexpr const char* kUseLess =
    "Use a smaller batch, torch.autocast or activation checkpointing; raise the limit with "
    "torch.keel.set_memory_limit(); or set KEEL_SPILL=1 to train slowly beyond it.";
constexpr const char* kSplitIt =
    "No setting raises the driver's bound. Make this one tensor smaller, with a smaller batch or a "
    "16-bit type, or compute it in parts. If it holds logits, torch.compile around the last layer "
    "and cross_entropy does that.";
// Spilling moves whole tensors, so it is no help to one that exceeds the limit alone.
constexpr const char* kRaiseTheLimit =
    "Use a smaller batch or torch.autocast, or raise the limit with torch.keel.set_memory_limit().";

std::shared_ptr<const Mark> add_mark(Stream::State& state, bool timed) {
  leave_the_tape("it records an event", false);
  std::shared_ptr<const Mark> mark = state.cut_at_mark(timed, false).mark;
  state.worker.throttle();
  return mark;
}

}  // namespace

void Stream::State::refuse(int64_t bytes, const std::string& cause, const char* advice) {
  ++out_of_memory_errors;
  if (Listener* listener = Listener::current()) listener->ran_out_of_memory();
  std::vector<std::string> largest;
  for (const int64_t size : blocks.largest(5)) largest.push_back(format_size(size));
  throw OutOfMemory(
      "keel:{} is out of memory: tried to allocate {}, but {}. {} live tensors hold {}{}{}. {}",
      index, format_size(bytes), cause, blocks.count.current, format_size(blocks.bytes.current),
      largest.empty() ? "" : "; the largest are ", fmt::join(largest, ", "), advice);
}

Stream::Stream(uint32_t index, const Settings& settings, std::optional<uint32_t> max_blocks)
    : state_(std::make_unique<State>(
          index, settings, max_blocks.value_or((1U << memory::Pointer::kBlockBits) - 1))) {
  set_memory_limit(settings.memory_limit);
  log(LogLevel::Events, "opened {} ({}), with a limit of {}", capabilities().name,
      capabilities().driver, format_size(state_->limit));
}

Stream::~Stream() = default;

const gpu::Capabilities& Stream::capabilities() const { return state_->worker.capabilities(); }

memory::Pointer Stream::allocate(int64_t bytes) {
  if (bytes == 0) return {};
  State& state = *state_;
  state.worker.mailbox().raise(Mailbox::Kind::Fatal);
  state.worker.mailbox().raise(Mailbox::Kind::Blocked);
  std::unique_lock lock(state.mutex);
  const int64_t largest =
      capabilities().max_allocation_bytes / memory::kBlockAlignment * memory::kBlockAlignment;
  if (bytes < 0 || bytes > largest) {
    state.refuse(bytes,
                 fmt::format("the largest allocation that {} allows is {}", capabilities().name,
                             format_size(largest)),
                 kSplitIt);
  }
  const int64_t footprint = memory::Block{.bytes = bytes}.footprint();
  const int64_t allowed = state.spill ? state.limit * Placer::kSpillFactor : state.limit;
  // They hold blocks that the program has freed.
  if (state.blocks.bytes.current + footprint > allowed) state.keep_all_promises(lock);
  if (footprint > state.limit || state.blocks.bytes.current + footprint > allowed) {
    state.refuse(bytes, fmt::format("the limit is {}", format_size(state.limit)),
                 footprint > state.limit ? kRaiseTheLimit : kUseLess);
  }
  const memory::Pointer pointer(state.index, state.blocks.create(bytes).id);
  if (Listener* listener = Listener::current()) listener->allocated(*this, pointer, bytes);
  return pointer;
}

void Stream::release(memory::Pointer pointer) noexcept {
  if (pointer.is_null()) return;
  if (Listener* listener = Listener::current()) listener->released(pointer);
  const std::scoped_lock lock(state_->mutex);
  if (const auto block = state_->blocks.destroy(pointer.block())) state_->tape.free(*block);
}

Launch Stream::launch(const codegen::Variant& variant) {
  const std::scoped_lock lock(state_->mutex);
  if (const KernelPointer* known = state_->kernels.find(variant)) return {*this, *known};
  return {*this, state_->kernels.insert(
                     variant, std::make_shared<codegen::Kernel>(variant.label(), variant.source(),
                                                                variant.workgroup_size()))};
}

Launch Stream::launch_source(const std::string& name, const std::string& source,
                             int64_t workgroup_size) {
  return {*this, std::make_shared<codegen::Kernel>(name, source, to_u32(workgroup_size))};
}

Access Stream::access(memory::Pointer pointer, int64_t bytes, Use use) {
  if (!pointer.is_null() && pointer.device() != state_->index) {
    throw Error(
        "Expected all tensors to be on the same device, but found at least two devices, keel:{} "
        "and keel:{}!",
        state_->index, pointer.device());
  }
  const std::scoped_lock lock(state_->mutex);
  return {.block = state_->blocks.use(pointer, bytes),
          .offset = pointer.offset(),
          .bytes = bytes,
          .use = use,
          .siblings = use == Use::Read ? 0 : Siblings::current()};
}

void Stream::record(Entry&& entry) {
  entry.origin = next_origin();
  Listener* listener = Listener::current();
  if (listener != nullptr && !listener->recorded(*this, entry)) return;
  State& state = *state_;
  {
    std::unique_lock lock(state.mutex);
    if (!state.promises.empty()) {
      state.keep_promises_for(entry, lock);
      if (state.promises.take(entry, state.blocks)) return;
    }
    if (!state.tape.append(std::move(entry))) return;
    state.worker.enqueue(state.tape.cut_at_bound(), false);
  }
  state.worker.throttle();
}

void Stream::State::wait_for(const Mark& mark) {
  if (!mark.reached) {
    // Should the mark's window be waiting for memory, the next one makes the executor try again.
    const std::scoped_lock lock(mutex);
    worker.enqueue(tape.cut(true), true);
  }
  worker.wait(mark);
  collect_downloads();
}

void Stream::State::wait_for_all() {
  const Cut cut = cut_at_mark(false, true);
  worker.wait(*cut.mark);
  checks_awaited = cut.checks;
  collect_downloads();
}

std::shared_ptr<const Mark> Stream::mark() { return add_mark(*state_, true); }

std::shared_ptr<const Mark> untimed_mark(Stream& stream) { return add_mark(stream.state(), false); }

bool Stream::reached(const Mark& mark) {
  if (!mark.reached) state_->worker.poll();
  if (mark.reached) {
    state_->collect_downloads();
    return true;
  }
  state_->worker.mailbox().raise(Mailbox::Kind::Fatal);
  state_->worker.mailbox().raise(Mailbox::Kind::Blocked);
  return false;
}

void Stream::wait(const Mark& mark) {
  state_->wait_for(mark);
  state_->worker.failures().raise_unseen();
}

void Stream::synchronize() {
  leave_the_tape("it waits for the device", true);
  {
    std::unique_lock lock(state_->mutex);
    state_->keep_all_promises(lock);
  }
  state_->wait_for_all();
  state_->worker.failures().raise_unseen();
}

void Stream::catch_up() { state_->worker.catch_up(); }

Counters Stream::counters() {
  state_->with_executor([](Executor& executor) { executor.retire(0); });
  return counters_so_far();
}

Counters Stream::counters_so_far() { return state_->worker.figures().counters; }

MemoryStats Stream::memory_stats() {
  state_->with_executor([](Executor& /*executor*/) {});
  return memory_stats_so_far();
}

MemoryStats Stream::memory_stats_so_far() {
  const Worker::Figures figures = state_->worker.figures();
  const std::scoped_lock lock(state_->mutex);
  return {.allocated_bytes = state_->blocks.bytes,
          .blocks = state_->blocks.count,
          .reserved_bytes = figures.reserved_bytes,
          .slabs = figures.slabs,
          .limit_bytes = state_->limit,
          .out_of_memory_errors = state_->out_of_memory_errors};
}

std::vector<Holding> Stream::holdings() {
  std::vector<Holding> all;
  const auto count = [&](const char* name, size_t used, size_t bound) {
    all.push_back({name, static_cast<int64_t>(used), static_cast<int64_t>(bound), false});
  };
  count("queued windows", state_->worker.figures().queued, Worker::kMaxQueued + 1);
  {
    const std::scoped_lock lock(state_->mutex);
    count("entries being recorded", state_->tape.size(), Tape::kMaxEntries);
    count("collectives under way", state_->promises.size(), Promises::kMost);
    count("kernel variants", state_->kernels.size(), state_->kernels.capacity());
  }
  state_->with_executor(
      [&](Executor& executor) { std::ranges::copy(executor.holdings(), std::back_inserter(all)); });
  return all;
}

void Stream::reset_peak_memory_stats() {
  state_->with_executor([](Executor& executor) {
    executor.meter().reserved_bytes.reset_peak();
    executor.meter().slabs.reset_peak();
  });
  const std::scoped_lock lock(state_->mutex);
  state_->blocks.bytes.reset_peak();
  state_->blocks.count.reset_peak();
}

void Stream::reset_accumulated_memory_stats() {
  state_->with_executor([](Executor& executor) {
    executor.meter().reserved_bytes.reset_totals();
    executor.meter().slabs.reset_totals();
  });
  const std::scoped_lock lock(state_->mutex);
  state_->blocks.bytes.reset_totals();
  state_->blocks.count.reset_totals();
  state_->out_of_memory_errors = 0;
}

void Stream::set_memory_limit(std::optional<int64_t> bytes) {
  int64_t limit = 0;
  state_->with_executor([&](Executor& executor) { limit = executor.set_limit(bytes); });
  const std::scoped_lock lock(state_->mutex);
  state_->limit = limit;
}

void Stream::empty_cache() {
  state_->with_executor([](Executor& executor) { executor.shrink(); });
}

void Stream::start_profile() {
  leave_the_tape("it waits for the device", true);
  state_->wait_for_all();
  state_->with_executor([](Executor& executor) { executor.meter().profile.emplace(); });
}

std::vector<KernelTime> Stream::stop_profile() {
  leave_the_tape("it waits for the device", true);
  state_->wait_for_all();
  std::optional<std::vector<KernelTime>> times;
  state_->with_executor([&](Executor& executor) { times.swap(executor.meter().profile); });
  return std::move(times).value_or(std::vector<KernelTime>());
}

void Stream::lose_device() {
  state_->with_executor([](Executor& executor) { executor.lose_device(); });
}

void Stream::inject_faults(const std::string& schedule) {
  state_->with_executor([&](Executor& executor) { executor.inject_faults(schedule); });
}

void Stream::close() noexcept { state_->worker.close(); }

}  // namespace keel::runtime
