#include "runtime/worker.h"

#include <utility>

#include "support/os/system.h"

namespace keel::runtime {
namespace {

constexpr double kInterruptEvery = 0.02;
constexpr double kSpinSeconds = 0.002;
constexpr double kSleepSeconds = 0.001;

bool is_short(const Window& window) {
  double seconds = 0;
  for (const Entry& entry : window.entries) seconds += entry.seconds;
  return seconds < 0.01;
}

}  // namespace

Worker::Worker(uint32_t index, const Settings& settings)
    : ledger_{.settings = settings},
      executor_(index, ledger_, uploads_),
      thread_([this] { serve(); }) {}

void Worker::enqueue(Window window, bool caller_waits) {
  {
    const std::scoped_lock lock(mutex_);
    if (ledger_.closing) return;
    queue_.push_back(std::move(window));
    ++unfinished_;
  }
  if (!caller_waits) work_ready_.notify_one();
}

void Worker::serve() {
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      work_ready_.wait(lock, [&] { return ledger_.closing || !queue_.empty(); });
    }
    if (ledger_.closing) return;
    {
      const std::scoped_lock lock(executor_mutex_);
      run_next(false);
    }
    progress_.notify_all();
  }
}

bool Worker::run_next(bool only_short) {
  std::unique_lock lock(mutex_);
  if (queue_.empty() || (only_short && !is_short(queue_.front()))) return false;
  Window window = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();
  executor_.run(std::move(window));
  publish();
  --unfinished_;
  return true;
}

void Worker::publish() {
  const std::scoped_lock lock(mutex_);
  figures_ = {ledger_.counters, ledger_.reserved_bytes, ledger_.slabs};
}

Worker::Figures Worker::figures() {
  const std::scoped_lock lock(mutex_);
  figures_.queued = unfinished_;
  return figures_;
}

bool Worker::help(bool for_device, bool spin) {
  const std::unique_lock lock(executor_mutex_, std::try_to_lock);
  if (!lock) return false;
  if (unfinished_ > 0) {
    if (executor_.has_spare_batch() && run_next(true)) return true;
    work_ready_.notify_one();
    return false;
  }
  if (for_device) {
    executor_.retire(spin ? 0 : kSleepSeconds);
    publish();
  }
  return true;
}

void Worker::wait_until(const std::function<bool()>& done, bool for_device) {
  // However this wait ends, the thread must learn of windows that were queued quietly.
  const std::unique_ptr<Worker, void (*)(Worker*)> wake(this, [](Worker* self) {
    if (self->unfinished_ > 0) self->work_ready_.notify_one();
  });
  const double start = now_seconds();
  double checked = start;
  while (!done()) {
    const double now = now_seconds();
    const bool spin = !capabilities().on_cpu && now - start < kSpinSeconds;
    if (ledger_.mailbox.has(Mailbox::Kind::Fatal) && !for_device) return;
    ledger_.mailbox.raise(Mailbox::Kind::Fatal);
    if (for_device && unfinished_ == 0) ledger_.mailbox.raise(Mailbox::Kind::Blocked);
    const size_t unfinished = unfinished_;
    if (!help(for_device, spin)) {
      if (spin) {
        std::this_thread::yield();
      } else {
        std::unique_lock lock(mutex_);
        progress_.wait_for(lock, std::chrono::duration<double>(kSleepSeconds),
                           [&] { return unfinished_ < unfinished; });
      }
    }
    if (now - checked > kInterruptEvery) {
      checked = now;
      if (auto* const check = interrupt_check.load()) check();
    }
  }
}

void Worker::throttle() {
  std::unique_lock lock(mutex_);
  while (!progress_.wait_for(lock, std::chrono::duration<double>(kInterruptEvery),
                             [&] { return unfinished_ <= kMaxQueued || ledger_.closing; })) {
    lock.unlock();
    work_ready_.notify_one();
    if (auto* const check = interrupt_check.load()) check();
    lock.lock();
  }
}

void Worker::wait(const Mark& mark) {
  wait_until([&] { return mark.reached.load(); }, true);
  ledger_.mailbox.raise(Mailbox::Kind::Fatal);
  ledger_.mailbox.raise(Mailbox::Kind::Failed);
}

void Worker::poll() {
  const std::unique_lock lock(executor_mutex_, std::try_to_lock);
  if (!lock) return;
  executor_.retire(0);
  publish();
}

void Worker::with_executor(const std::function<void(Executor&, Ledger&)>& use) {
  wait_until([&] { return unfinished_ == 0; }, false);
  const std::scoped_lock lock(executor_mutex_);
  use(executor_, ledger_);
  publish();
}

void Worker::close() noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (ledger_.closing.exchange(true)) return;
  }
  work_ready_.notify_one();
  thread_.join();
  const std::scoped_lock lock(executor_mutex_);
  executor_.close();
}

}  // namespace keel::runtime
