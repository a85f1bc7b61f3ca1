// The pipelines of one open device, compiled on threads of their own.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <semaphore>

#include "codegen/compiler.h"
#include "runtime/submit/stats.h"
#include "runtime/tape/entry.h"
#include "support/lru_cache.h"

namespace keel::runtime {

// What precedes a kernel's arguments in the push constants: see codegen/glsl/arguments.glsl.
struct PushHeader {
  uint32_t first_group = 0;
  uint32_t zero = 0;
};

class Pipelines {
 public:
  Pipelines(const gpu::Device& device, codegen::DiskCache& disk, Counters& counters);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines() { stop(); }

  // Waits for the compilations that have started, and drops the rest.
  void stop();

  // The passing of a dispatch that is not merged with others.
  codegen::Passing passing_of(const Dispatch& dispatch) const;
  // Starts compiling if need be, and says whether the pipeline is there already.
  bool prepare(const Dispatch& dispatch, codegen::Passing passing);
  // Waits for it, and throws what compiling threw.
  std::shared_ptr<gpu::Pipeline> get(const Dispatch& dispatch, codegen::Passing passing);

  Holding holding() const;

 private:
  struct Slot {
    std::shared_future<std::shared_ptr<gpu::Pipeline>> future;
    std::shared_ptr<gpu::Pipeline> ready;
    bool failed = false;
  };

  Slot& slot_of(const Dispatch& dispatch, codegen::Passing passing);

  const gpu::Device& device_;
  codegen::DiskCache& disk_;
  Counters& counters_;
  std::counting_semaphore<> cores_;
  std::atomic<bool> closing_ = false;
  LruCache<uint64_t, Slot> slots_{4096};
};

}  // namespace keel::runtime
