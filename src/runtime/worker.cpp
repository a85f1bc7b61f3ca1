#include "runtime/worker.h"

#include <utility>

#include "runtime/interrupts.h"
#include "support/os/system.h"

namespace keel::runtime {
namespace {

// Most waits are over by then, and so no handler runs inside their operators.
constexpr double kInterruptAfter = 0.25;
constexpr double kInterruptEvery = 0.02;
// Longer than a busy device takes to finish a submission.
constexpr double kDeferAfter = 0.1;
// What an operator may queue while its wait is deferred.
constexpr int64_t kMostDeferredBytes = 256 * kMiB;
// Waking from sleep costs tens of microseconds, which is little only beside a longer wait.
constexpr double kSpinSeconds = 0.002;
constexpr double kSleepSeconds = 0.001;
constexpr double kWatchSeconds = 200e-6;
// A waiting thread runs a window of less itself. It cannot be interrupted meanwhile.
constexpr double kShortSeconds = 0.01;

}  // namespace

Worker::Worker(uint32_t index, const Settings& settings)
    : executor_(index, settings, uploads_), thread_([this] { serve(); }) {}

void Worker::enqueue(Window window, bool caller_waits) {
  const int64_t bytes = window.host_bytes();
  const size_t parts = queue_parts_of(window);
  {
    const std::scoped_lock lock(mutex_);
    if (executor_.is_closing()) return;
    queued_bytes_ += bytes;
    queue_.push_back({std::move(window), bytes, parts});
    ++unfinished_;
    parts_ += parts;
  }
  if (!caller_waits) work_ready_.notify_one();
}

void Worker::watch(std::shared_ptr<const Mark> mark) {
  const std::scoped_lock lock(mutex_);
  watched_ = std::move(mark);
  work_ready_.notify_one();
}

bool Worker::is_watching() {
  return watched_ && !watched_->reached && !mailbox().has(Mailbox::Kind::Fatal) &&
         !mailbox().has(Mailbox::Kind::Blocked);
}

void Worker::serve() {
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      work_ready_.wait(lock,
                       [&] { return executor_.is_closing() || !queue_.empty() || is_watching(); });
    }
    if (executor_.is_closing()) return;
    bool ran = false;
    {
      const std::scoped_lock lock(executor_mutex_);
      ran = run_next(false);
      if (!ran) {
        executor_.retire(0);
        publish();
      }
    }
    progress_.notify_all();
    if (ran) continue;
    // It looks rather than waits, so as to leave the executor to any thread that does wait.
    std::unique_lock lock(mutex_);
    work_ready_.wait_for(lock, std::chrono::duration<double>(kWatchSeconds),
                         [&] { return !queue_.empty() || !is_watching(); });
  }
}

bool Worker::run_next(bool only_short) {
  std::unique_lock lock(mutex_);
  if (queue_.empty() || (only_short && queue_.front().window.seconds() >= kShortSeconds))
    return false;
  auto [window, bytes, parts] = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= bytes;
  if (parts_ - parts < kMaxQueued * kPartsInWindow) overdue_ = false;
  const bool more_follow = !queue_.empty();
  lock.unlock();
  executor_.run(std::move(window), more_follow);
  publish();
  lock.lock();
  --unfinished_;
  parts_ -= parts;
  return true;
}

void Worker::publish() {
  const std::scoped_lock lock(mutex_);
  const Meter& meter = executor_.meter();
  figures_ = {meter.counters, meter.reserved_bytes, meter.slabs};
}

Worker::Figures Worker::figures() {
  const std::scoped_lock lock(mutex_);
  figures_.queued = (parts_ + kPartsInWindow - 1) / kPartsInWindow;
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
  double next_check = start + kInterruptAfter;
  while (!done()) {
    const double now = now_seconds();
    const bool spin = !capabilities().on_cpu && now - start < kSpinSeconds;
    if (mailbox().has(Mailbox::Kind::Fatal) && !for_device) return;
    mailbox().raise(Mailbox::Kind::Fatal);
    if (for_device && unfinished_ == 0) mailbox().raise(Mailbox::Kind::Blocked);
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
    if (auto* const check = interrupts.check.load(); check != nullptr && now > next_check) {
      next_check = now + kInterruptEvery;
      run_without_siblings(check);
    }
  }
}

void Worker::throttle() {
  if (has_room()) return;
  const double start = now_seconds();
  bool deferred = false;
  std::unique_lock lock(mutex_);
  while (!has_room() && (!deferred || queued_bytes_ > kMostDeferredBytes)) {
    work_ready_.notify_one();
    auto* const defer = interrupts.defer.load();
    if (!deferred && defer != nullptr && (overdue_ || now_seconds() - start > kDeferAfter)) {
      lock.unlock();
      deferred = defer();
      lock.lock();
      overdue_ = overdue_ || deferred;
      if (deferred) continue;
    }
    progress_.wait_for(lock, std::chrono::duration<double>(kInterruptEvery));
  }
}

void Worker::catch_up() {
  wait_until([&] { return has_room(); }, false);
}

void Worker::wait(const Mark& mark, double most_seconds) {
  const double deadline = now_seconds() + most_seconds;
  wait_until([&] { return mark.reached || now_seconds() > deadline; }, true);
  mailbox().raise(Mailbox::Kind::Fatal);
}

void Worker::poll() {
  const std::unique_lock lock(executor_mutex_, std::try_to_lock);
  if (!lock) return;
  executor_.retire(0);
  publish();
}

void Worker::with_executor(const std::function<void(Executor&)>& use) {
  wait_until([&] { return unfinished_ == 0; }, false);
  const std::scoped_lock lock(executor_mutex_);
  use(executor_);
  publish();
}

void Worker::close() noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (!executor_.begin_closing()) return;
  }
  work_ready_.notify_one();
  thread_.join();
  const std::scoped_lock lock(executor_mutex_);
  executor_.close();
}

}  // namespace keel::runtime
