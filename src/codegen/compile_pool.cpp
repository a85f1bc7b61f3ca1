#include "codegen/compile_pool.h"

#include <system_error>

namespace keel::codegen {

void CompilePool::Task::run_unless_begun() {
  if (begun_.exchange(true)) return;
  work_();
  done_ = true;
  done_.notify_all();
}

void CompilePool::Task::finish() {
  run_unless_begun();
  done_.wait(false);
}

void CompilePool::add(const std::shared_ptr<Task>& task, Urgency urgency) {
  const std::scoped_lock lock(mutex_);
  if (stopped_) return;
  if (idle_ <= queues_[0].size() + queues_[1].size() && threads_.size() < most_threads_) {
    try {
      threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
    }
  }
  if (threads_.empty()) return;
  queues_.at(static_cast<size_t>(urgency)).push_back(task);
  wake_.notify_one();
}

void CompilePool::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_;
    wake_.wait(lock, [&] { return stopped_ || !queues_[0].empty() || !queues_[1].empty(); });
    --idle_;
    if (stopped_) return;
    auto& queue = queues_[0].empty() ? queues_[1] : queues_[0];
    std::shared_ptr<Task> task = queue.front().lock();
    queue.pop_front();
    lock.unlock();
    if (task) std::exchange(task, nullptr)->run_unless_begun();
    lock.lock();
  }
}

void CompilePool::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

}  // namespace keel::codegen
