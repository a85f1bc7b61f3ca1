#include "runtime/stream.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "gpu/capabilities.h"
#include "runtime/stream_state.h"
#include "runtime/submit/stats.h"
#include "runtime/tape/origins.h"
#include "support/log.h"
#include "support/os/system.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

constexpr double kHostBytesPerSecond = 10e9;
// KEEL_SPILL=1 lets live tensors grow to this many times the limit.
constexpr int64_t kSpillFactor = 16;

}  // namespace

void Stream::State::refuse(int64_t bytes, const std::string& cause) {
  ++out_of_memory_errors;
  if (Listener* listener = Listener::current()) listener->ran_out_of_memory();
  std::vector<std::string> largest;
  for (const int64_t size : blocks.largest(5)) largest.push_back(format_size(size));
  throw OutOfMemory(
      "keel:{} is out of memory: tried to allocate {}, but {}. {} live tensors hold {}{}{}. "
      "Use a smaller batch, torch.autocast or activation checkpointing; raise the limit with "
      "torch.keel.set_memory_limit(); or set KEEL_SPILL=1 to train slowly beyond it.",
      index, format_size(bytes), cause, blocks.count.current, format_size(blocks.bytes.current),
      largest.empty() ? "" : "; the largest are ", fmt::join(largest, ", "));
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
  const std::scoped_lock lock(state.mutex);
  const int64_t largest =
      capabilities().max_allocation_bytes / memory::kBlockAlignment * memory::kBlockAlignment;
  if (bytes < 0 || bytes > largest) {
    state.refuse(bytes, fmt::format("the largest allocation that {} allows is {}",
                                    capabilities().name, format_size(largest)));
  }
  const int64_t footprint = memory::Block{.bytes = bytes}.footprint();
  const int64_t allowed = state.spill ? state.limit * kSpillFactor : state.limit;
  if (footprint > state.limit || state.blocks.bytes.current + footprint > allowed) {
    state.refuse(bytes, fmt::format("the limit is {}", format_size(state.limit)));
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

void Stream::record(Entry entry) {
  entry.origin = next_origin();
  if (Listener* listener = Listener::current()) listener->recorded(*this, entry);
  State& state = *state_;
  {
    const std::scoped_lock lock(state.mutex);
    if (!state.tape.append(std::move(entry))) return;
    state.worker.enqueue(state.tape.cut_at_bound(), false);
  }
  state.worker.throttle();
}

void Stream::upload(memory::Pointer target, const void* source, int64_t bytes) {
  const auto* first = static_cast<const std::byte*>(source);
  for (int64_t done = 0; done < bytes;) {
    const int64_t most = std::min(bytes - done, memory::UploadPool::kMostBytes);
    for (auto& piece : state_->worker.uploads().copy(first + done, most)) {
      if (Listener* listener = Listener::current()) listener->will_upload(first + done);
      record({.work = Upload{std::move(piece.data)},
              .accesses = {access(target + done, piece.bytes, Use::Write)},
              .seconds = estimate_seconds(capabilities(), 0, 0) +
                         (static_cast<double>(piece.bytes) / kHostBytesPerSecond)});
      done += piece.bytes;
    }
  }
}

void Stream::download(void* target, memory::Pointer source, int64_t bytes) {
  if (bytes == 0) return;
  leave_the_tape("it reads a tensor's values on the host");
  const auto shared = std::make_shared<HostTarget>();
  shared->base = static_cast<std::byte*>(target);
  // However this ends, nothing may write to `target` afterwards.
  const std::unique_ptr<HostTarget, void (*)(HostTarget*)> revoke(shared.get(), [](HostTarget* t) {
    const std::scoped_lock lock(t->mutex);
    t->base = nullptr;
  });
  Entry entry{.work = Download{shared},
              .accesses = {access(source, bytes, Use::Read)},
              .seconds = static_cast<double>(bytes) / kHostBytesPerSecond};
  {
    const std::scoped_lock lock(state_->mutex);
    state_->tape.append(std::move(entry));
  }
  synchronize();
}

std::shared_ptr<const Mark> Stream::mark() {
  leave_the_tape("it records an event");
  std::shared_ptr<const Mark> mark = state_->cut_at_mark(true);
  state_->worker.throttle();
  return mark;
}

bool Stream::reached(const Mark& mark) {
  if (!mark.reached) state_->worker.poll();
  if (mark.reached) return true;
  state_->worker.mailbox().raise(Mailbox::Kind::Fatal);
  state_->worker.mailbox().raise(Mailbox::Kind::Blocked);
  return false;
}

void Stream::wait(const Mark& mark) {
  if (!mark.reached) {
    // Should the mark's window be waiting for memory, the next one makes the executor try again.
    const std::scoped_lock lock(state_->mutex);
    state_->worker.enqueue(state_->tape.cut(true), true);
  }
  state_->worker.wait(mark);
}

void Stream::synchronize() {
  leave_the_tape("it waits for the device");
  state_->worker.wait(*state_->cut_at_mark(false));
}

Counters Stream::counters() {
  state_->with_executor([](Executor& executor, Ledger& /*ledger*/) { executor.retire(0); });
  return counters_so_far();
}

Counters Stream::counters_so_far() { return state_->worker.figures().counters; }

MemoryStats Stream::memory_stats() {
  state_->with_executor([](Executor& /*executor*/, Ledger& /*ledger*/) {});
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
    count("kernel variants", state_->kernels.size(), state_->kernels.capacity());
  }
  state_->with_executor([&](Executor& executor, Ledger& /*ledger*/) {
    std::ranges::copy(executor.holdings(), std::back_inserter(all));
  });
  return all;
}

void Stream::reset_peak_memory_stats() {
  state_->with_executor([](Executor& /*executor*/, Ledger& ledger) {
    ledger.reserved_bytes.reset_peak();
    ledger.slabs.reset_peak();
  });
  const std::scoped_lock lock(state_->mutex);
  state_->blocks.bytes.reset_peak();
  state_->blocks.count.reset_peak();
}

void Stream::reset_accumulated_memory_stats() {
  state_->with_executor([](Executor& /*executor*/, Ledger& ledger) {
    ledger.reserved_bytes.reset_totals();
    ledger.slabs.reset_totals();
  });
  const std::scoped_lock lock(state_->mutex);
  state_->blocks.bytes.reset_totals();
  state_->blocks.count.reset_totals();
  state_->out_of_memory_errors = 0;
}

void Stream::set_memory_limit(std::optional<int64_t> bytes) {
  int64_t limit = 0;
  state_->with_executor([&](Executor& executor, Ledger& ledger) {
    limit = std::min(bytes.value_or(executor.default_limit()), capabilities().memory_bytes);
    ledger.limit_bytes = limit;
    ledger.spill_bytes = limit * kSpillFactor;
    if (ledger.reserved_bytes.current > limit) executor.shrink();
  });
  const std::scoped_lock lock(state_->mutex);
  state_->limit = limit;
}

void Stream::empty_cache() {
  state_->with_executor([](Executor& executor, Ledger& /*ledger*/) { executor.shrink(); });
}

void Stream::start_profile() {
  synchronize();
  state_->with_executor([](Executor& /*executor*/, Ledger& ledger) {
    ledger.profiling = true;
    ledger.profile.clear();
  });
}

std::vector<KernelTime> Stream::stop_profile() {
  synchronize();
  std::vector<KernelTime> times;
  state_->with_executor([&](Executor& /*executor*/, Ledger& ledger) {
    ledger.profiling = false;
    times = std::exchange(ledger.profile, {});
  });
  return times;
}

void Stream::lose_device() {
  state_->with_executor([](Executor& executor, Ledger& /*ledger*/) { executor.lose_device(); });
}

void Stream::inject_faults(const std::string& schedule) {
  state_->with_executor(
      [&](Executor& executor, Ledger& /*ledger*/) { executor.inject_faults(schedule); });
}

void Stream::close() noexcept { state_->worker.close(); }

}  // namespace keel::runtime
