// Stream::upload, download and their relatives: bytes between the host and the device.
#include <algorithm>
#include <mutex>
#include <utility>

#include "runtime/background.h"
#include "runtime/stream_state.h"

namespace keel::runtime {
namespace {

// A copy across the bus, or through staging: the slowest that is common.
constexpr double kHostBytesPerSecond = 10e9;

double seconds_for(int64_t bytes) { return static_cast<double>(bytes) / kHostBytesPerSecond; }

Entry upload_entry(Stream& stream, memory::Pointer target, memory::UploadPool::Piece piece,
                   bool in_background) {
  // In the background, only a copy within the device keeps kernels waiting.
  const gpu::Capabilities& device = stream.capabilities();
  const double seconds = in_background
                             ? estimate_seconds(device, 0, 2.0 * static_cast<double>(piece.bytes))
                             : estimate_seconds(device, 0, 0) + seconds_for(piece.bytes);
  return {.work = Upload{std::move(piece.data), in_background},
          .accesses = {stream.access(target, piece.bytes, Use::Write)},
          .seconds = seconds};
}

void append_uploads(Stream& stream, memory::Pointer target, const void* source, int64_t bytes,
                    bool in_background) {
  const auto* first = static_cast<const std::byte*>(source);
  for (int64_t done = 0; done < bytes;) {
    const int64_t most = std::min(bytes - done, memory::UploadPool::kMostBytes);
    for (auto& piece : stream.state().worker.uploads().copy(first + done, most)) {
      if (Listener* listener = Listener::current()) listener->will_upload(first + done);
      const memory::Pointer start = target + done;
      done += piece.bytes;
      stream.record(upload_entry(stream, start, std::move(piece), in_background));
    }
  }
}

std::shared_ptr<HostTarget> append_download(Stream& stream, void* target, memory::Pointer source,
                                            int64_t bytes, bool awaited) {
  leave_the_tape("it reads a tensor's values on the host", true);
  auto shared = std::make_shared<HostTarget>();
  shared->base = static_cast<std::byte*>(target);
  Entry entry{.work = Download{.target = shared, .awaited = awaited, .in_background = !awaited},
              .accesses = {stream.access(source, bytes, Use::Read)},
              .seconds = seconds_for(bytes)};
  std::unique_lock lock(stream.state().mutex);
  stream.state().keep_promises_for(entry, lock);
  stream.state().tape.append(std::move(entry));
  return shared;
}

// Afterwards nothing writes to the target, not even a replay.
void revoke(HostTarget* target) {
  const std::scoped_lock lock(target->mutex);
  target->base = nullptr;
}

}  // namespace

void Stream::upload(memory::Pointer target, const void* source, int64_t bytes) {
  append_uploads(*this, target, source, bytes, false);
}

void start_upload(Stream& stream, memory::Pointer target, const void* source, int64_t bytes) {
  append_uploads(stream, target, source, bytes, true);
}

void promise_upload(Stream& stream, memory::Pointer target, std::shared_ptr<const std::byte> source,
                    int64_t bytes, std::function<void()> wait) {
  leave_the_tape("it waits for another process", true);
  if (bytes == 0) return wait();
  std::vector<Entry> uploads;
  for (int64_t done = 0; done < bytes; done += memory::UploadPool::kChunkBytes) {
    const int64_t size = std::min(bytes - done, memory::UploadPool::kChunkBytes);
    uploads.push_back(
        upload_entry(stream, target + done, {{source, source.get() + done}, size}, true));
  }
  Stream::State& state = stream.state();
  {
    std::unique_lock lock(state.mutex);
    while (state.promises.size() >= Promises::kMost) state.keep(state.promises.oldest(), lock);
    state.keep_promises_for(uploads.front(), lock);
    state.promises.add(std::async(std::launch::deferred, std::move(wait)).share(),
                       std::move(uploads), state.blocks);
  }
  state.worker.throttle();
}

void Stream::State::keep(const std::shared_ptr<Promise>& promise,
                         std::unique_lock<std::mutex>& lock) {
  const std::shared_future<void> arrival = promise->arrival;
  std::shared_ptr<Failure> failure;
  lock.unlock();
  try {
    arrival.get();
  } catch (const std::exception& error) {
    failure = std::make_shared<Failure>(Failure{.text = error.what(), .raised = true});
  }
  lock.lock();
  if (promises.remove(promise)) {
    for (Entry& entry : promise->entries) {
      if (auto* upload = std::get_if<Upload>(&entry.work)) upload->failure = failure;
      if (tape.append(std::move(entry))) worker.enqueue(tape.cut_at_bound(), false);
    }
    for (const uint32_t id : promise->blocks) {
      if (const auto block = blocks.destroy(id)) tape.free(*block);
    }
  }
  if (failure) arrival.get();
}

void Stream::State::keep_promises_for(const Entry& entry, std::unique_lock<std::mutex>& lock) {
  while (const auto promise = promises.in_the_way_of(entry)) keep(promise, lock);
}

void Stream::State::keep_all_promises(std::unique_lock<std::mutex>& lock) {
  while (const auto promise = promises.oldest()) keep(promise, lock);
}

void Stream::download(void* target, memory::Pointer source, int64_t bytes) {
  if (bytes == 0) return;
  const std::shared_ptr<HostTarget> shared = append_download(*this, target, source, bytes, true);
  const std::unique_ptr<HostTarget, void (*)(HostTarget*)> however_this_ends(shared.get(), revoke);
  state_->wait_for_all();
  if (shared->failure) state_->worker.failures().raise(shared->failure);
}

void Stream::start_download(std::shared_ptr<void> target, memory::Pointer source, int64_t bytes) {
  if (bytes == 0) return;
  State& state = *state_;
  auto shared = append_download(*this, target.get(), source, bytes, false);
  auto mark = std::make_shared<Mark>();
  mark->timed = false;
  {
    const std::scoped_lock lock(state.mutex);
    state.downloads.push_back({std::move(target), bytes, std::move(shared), mark});
    state.has_downloads = true;
    state.tape.add(mark);
    state.worker.enqueue(state.tape.cut(false), false);
  }
  state.worker.watch(mark);
  state.release_downloads();
  state.worker.throttle();
}

void Stream::finish_downloads(const void* target, int64_t bytes) {
  if (!state_->has_downloads) return;
  const auto begin = reinterpret_cast<intptr_t>(target);
  std::shared_ptr<const Mark> last;
  {
    const std::scoped_lock lock(state_->mutex);
    for (const State::StartedDownload& download : state_->downloads) {
      const auto start = reinterpret_cast<intptr_t>(download.owner.get());
      if (start < begin + bytes && begin < start + download.bytes) last = download.mark;
    }
  }
  if (last) state_->wait_for(*last);
  state_->collect_downloads();
}

void Stream::State::release_downloads() {
  // Freeing a large target takes a while, so that happens after the lock.
  std::vector<StartedDownload> finished;
  const std::scoped_lock lock(mutex);
  for (; !downloads.empty() && downloads.front().mark->reached; downloads.pop_front()) {
    const StartedDownload& download = finished.emplace_back(std::move(downloads.front()));
    revoke(download.target.get());
    if (!failed_download) failed_download = download.target->failure;
  }
  has_downloads = !downloads.empty() || failed_download != nullptr;
}

void Stream::State::collect_downloads() {
  if (!has_downloads) return;
  release_downloads();
  std::unique_lock lock(mutex);
  const std::shared_ptr<Failure> failure = std::exchange(failed_download, nullptr);
  lock.unlock();
  if (failure) worker.failures().raise(failure);
}

void Stream::salvage(void* target, memory::Pointer source, int64_t bytes) {
  if (bytes == 0) return;
  const Access range = access(source, bytes, Use::Read);
  state_->with_executor(
      [&](Executor& executor) { executor.salvage(static_cast<std::byte*>(target), range); });
}

}  // namespace keel::runtime
