// The pipelines of one open device.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>

#include "codegen/compile_pool.h"
#include "codegen/compiler.h"
#include "support/holding.h"
#include "support/lru_cache.h"

namespace keel::codegen {

// What precedes a kernel's arguments in the push constants: see glsl/arguments.glsl.
struct PushHeader {
  uint32_t first_group = 0;
  uint32_t zero = 0;
};

class Pipelines {
 public:
  struct Request {
    const std::shared_ptr<const Kernel>& kernel;
    size_t argument_bytes;
    Passing passing;
  };

  // `compiled` counts the pipelines that were asked for and were not there.
  Pipelines(const gpu::Device& device, DiskCache& disk, int64_t& compiled);

  // For a dispatch that is not merged with others.
  Request alone(const std::shared_ptr<const Kernel>& kernel, size_t argument_bytes) const;
  // Starts compiling if need be, and says whether the pipeline is there already.
  bool prepare(const Request& request, Urgency urgency);
  // Waits for it, and throws what compiling threw.
  std::shared_ptr<gpu::Pipeline> get(const Request& request);
  // Waits for the compilations that have started, and drops the rest.
  void stop() { pool_.stop(); }

  Holding holding() const;

 private:
  struct Outcome {
    std::shared_ptr<gpu::Pipeline> pipeline;
    std::exception_ptr error;
    bool may_pass = false;  // the fault was not the kernel's, so another try may succeed
  };
  struct Slot {
    std::shared_ptr<CompilePool::Task> task;
    std::shared_ptr<Outcome> outcome;  // complete once the task is done
    bool needed = false;
  };

  Slot start(const Request& request, Urgency urgency);
  Slot& slot_of(const Request& request, Urgency urgency);

  static constexpr size_t kMostPipelines = 4096;

  const gpu::Device& device_;
  DiskCache& disk_;
  int64_t& compiled_;
  LruCache<uint64_t, Slot> slots_{kMostPipelines};
  CompilePool pool_;
};

}  // namespace keel::codegen
