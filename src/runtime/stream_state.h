// What a stream is made of, for the runtime's own files.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "gpu/capabilities.h"
#include "memory/block_table.h"
#include "runtime/listener.h"
#include "runtime/stream.h"
#include "runtime/tape/cost.h"
#include "runtime/tape/tape.h"
#include "runtime/worker.h"
#include "support/lru_cache.h"

namespace keel::runtime {

using KernelPointer = std::shared_ptr<const codegen::Kernel>;

struct VariantHash {
  size_t operator()(const codegen::Variant& variant) const { return variant.hash(); }
};

inline void leave_the_tape(const char* what) {
  if (Listener* listener = Listener::current()) listener->left_the_tape(what);
}

struct Stream::State {
  State(uint32_t device, const Settings& settings, uint32_t max_blocks)
      : index(device),
        spill(settings.spill),
        worker(device, settings),
        blocks(max_blocks),
        tape(estimate_seconds(worker.capabilities(), 0, 0)) {}

  std::shared_ptr<Mark> cut_at_mark(bool timed) {
    auto mark = std::make_shared<Mark>();
    mark->timed = timed;
    const std::scoped_lock lock(mutex);
    tape.add(mark);
    worker.enqueue(tape.cut(!timed), !timed);
    return mark;
  }

  void with_executor(const std::function<void(Executor&, Ledger&)>& use) {
    leave_the_tape("it reads or changes the device's state");
    {
      const std::scoped_lock lock(mutex);
      if (!tape.empty()) worker.enqueue(tape.cut(true), true);
    }
    worker.with_executor(use);
  }

  [[noreturn]] void refuse(int64_t bytes, const std::string& cause);

  uint32_t index;
  bool spill;
  Worker worker;

  std::mutex mutex;  // for what follows
  memory::BlockTable blocks;
  Tape tape;
  LruCache<codegen::Variant, KernelPointer, VariantHash> kernels{2048};
  int64_t limit = 0;
  int64_t out_of_memory_errors = 0;
};

}  // namespace keel::runtime
