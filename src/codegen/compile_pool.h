// A few threads that compile in the background, urgent work first.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace keel::codegen {

enum class Urgency : uint8_t {
  Needed,       // queued work waits for it
  Speculative,  // it would only make later work faster
};

// Whoever needs a task's result runs it itself unless a thread has begun it. So the pool is only a
// help, and nothing is lost where no thread can start.
class CompilePool {
 public:
  class Task {
   public:
    // `work` must not throw.
    explicit Task(std::function<void()> work) : work_(std::move(work)) {}

    bool is_done() const { return done_; }
    // Returns once the work has been done, here or on another thread.
    void finish();

   private:
    friend class CompilePool;
    void run_unless_begun();

    std::function<void()> work_;
    std::atomic<bool> begun_ = false;
    std::atomic<bool> done_ = false;
  };

  explicit CompilePool(unsigned most_threads) : most_threads_(most_threads) {}
  CompilePool(const CompilePool&) = delete;
  CompilePool& operator=(const CompilePool&) = delete;
  ~CompilePool() { stop(); }

  // A task may be added again as more urgent. One that its owner drops is not run.
  void add(const std::shared_ptr<Task>& task, Urgency urgency);
  // Waits for the tasks that have begun, and drops the rest.
  void stop();

 private:
  void serve();

  unsigned most_threads_;
  std::mutex mutex_;  // for what follows
  std::condition_variable wake_;
  std::array<std::deque<std::weak_ptr<Task>>, 2> queues_;  // by urgency
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopped_ = false;
};

}  // namespace keel::codegen
