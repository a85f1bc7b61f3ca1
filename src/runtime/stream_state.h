// What a stream is made of, for the runtime's own files.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "gpu/capabilities.h"
#include "memory/block_table.h"
#include "runtime/listener.h"
#include "runtime/stream.h"
#include "runtime/tape/cost.h"
#include "runtime/tape/promises.h"
#include "runtime/tape/tape.h"
#include "runtime/worker.h"
#include "support/lru_cache.h"

namespace keel::runtime {

using KernelPointer = std::shared_ptr<const codegen::Kernel>;

struct VariantHash {
  size_t operator()(const codegen::Variant& variant) const { return variant.hash(); }
};

inline void leave_the_tape(const char* what, bool waits) {
  if (Listener* listener = Listener::current()) listener->left_the_tape(what, waits);
}

struct Stream::State {
  static constexpr size_t kMostVariants = 2048;

  State(uint32_t device, const Settings& settings, uint32_t max_blocks)
      : index(device),
        spill(settings.spill),
        worker(device, settings),
        blocks(max_blocks),
        tape(estimate_seconds(worker.capabilities(), 0, 0)) {}

  struct Cut {
    std::shared_ptr<Mark> mark;
    uint64_t checks;  // the tape's, up to the mark
  };
  struct StartedDownload {
    std::shared_ptr<void> owner;  // points at the target
    int64_t bytes;
    std::shared_ptr<HostTarget> target;
    std::shared_ptr<const Mark> mark;
  };

  Cut cut_at_mark(bool timed, bool before_wait) {
    auto mark = std::make_shared<Mark>();
    mark->timed = timed;
    const std::scoped_lock lock(mutex);
    tape.add(mark);
    worker.enqueue(tape.cut(before_wait), before_wait);
    return {mark, tape.checks()};
  }

  void with_executor(const std::function<void(Executor&)>& use) {
    leave_the_tape("it reads or changes the device's state", false);
    {
      const std::scoped_lock lock(mutex);
      if (!tape.empty()) worker.enqueue(tape.cut(true), true);
    }
    worker.with_executor(use);
  }

  // Neither raises a failure, except that of a download which was started earlier.
  void wait_for(const Mark& mark);
  void wait_for_all();
  // Lets go of the targets of finished downloads. collect_downloads() also raises their failure.
  void release_downloads();
  void collect_downloads();

  // Each releases `lock` while it waits for a promise's bytes, and throws what kept them away.
  void keep(const std::shared_ptr<Promise>& promise, std::unique_lock<std::mutex>& lock);
  void keep_promises_for(const Entry& entry, std::unique_lock<std::mutex>& lock);
  void keep_all_promises(std::unique_lock<std::mutex>& lock);

  [[noreturn]] void refuse(int64_t bytes, const std::string& cause, const char* advice);

  uint32_t index;
  bool spill;
  Worker worker;
  std::atomic<uint64_t> checks_awaited = 0;
  std::atomic<bool> has_downloads = false;

  std::mutex mutex;  // for what follows
  memory::BlockTable blocks;
  Tape tape;
  Promises promises;
  LruCache<codegen::Variant, KernelPointer, VariantHash> kernels{kMostVariants};
  std::deque<StartedDownload> downloads;
  std::shared_ptr<Failure> failed_download;
  int64_t limit = 0;
  int64_t out_of_memory_errors = 0;
};

}  // namespace keel::runtime
