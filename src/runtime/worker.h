// The queue of windows, the thread that runs them, and the waits for it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <limits>
#include <mutex>
#include <thread>

#include "gpu/capabilities.h"
#include "runtime/recovery/executor.h"
#include "runtime/submit/stats.h"
#include "runtime/tape/queue_parts.h"

namespace keel::runtime {

class Worker {
 public:
  // In whole windows: see queue_parts_of().
  static constexpr size_t kMaxQueued = 4;

  Worker(uint32_t index, const Settings& settings);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { close(); }

  const gpu::Capabilities& capabilities() const { return executor_.capabilities(); }
  Mailbox& mailbox() { return executor_.mailbox(); }
  Failures& failures() { return executor_.failures(); }
  memory::UploadPool& uploads() { return uploads_; }

  // A caller that is about to wait need not wake the thread: running a short window itself saves
  // two trips through the scheduler.
  void enqueue(Window window, bool caller_waits);
  // Has the thread see the mark reached, though nobody waits for it.
  void watch(std::shared_ptr<const Mark> mark);
  // Both wait while too many windows are queued: the first in an operator, the second between two.
  void throttle();
  void catch_up();
  void wait(const Mark& mark, double most_seconds = std::numeric_limits<double>::infinity());
  // Retires what has finished, if the executor is free.
  void poll();
  // Waits until the queue is empty, and calls `use` with the executor to itself.
  void with_executor(const std::function<void(Executor&)>& use);

  struct Figures {
    Counters counters;
    Gauge reserved_bytes;
    Gauge slabs;
    size_t queued = 0;
  };
  // As of the executor's last move.
  Figures figures();

  void close() noexcept;

 private:
  struct Queued {
    Window window;
    int64_t bytes;
    size_t parts;
  };

  void serve();
  // The executor's lock must be held. With `only_short`, a long window stays queued.
  bool run_next(bool only_short);
  void publish();
  void wait_until(const std::function<bool()>& done, bool for_device);
  bool help(bool for_device, bool spin);
  bool has_room() const { return parts_ <= kMaxQueued * kPartsInWindow || executor_.is_closing(); }
  // `mutex_` must be held.
  bool is_watching();

  memory::UploadPool uploads_;
  Executor executor_;
  std::mutex executor_mutex_;

  std::mutex mutex_;  // for what follows
  std::condition_variable work_ready_;
  std::condition_variable progress_;
  std::deque<Queued> queue_;
  std::atomic<size_t> unfinished_ = 0;  // queued or running
  std::atomic<size_t> parts_ = 0;       // of those
  int64_t queued_bytes_ = 0;
  bool overdue_ = false;  // a wait for room was deferred, and there has been none since
  std::shared_ptr<const Mark> watched_;
  Figures figures_;
  std::thread thread_;
};

}  // namespace keel::runtime
