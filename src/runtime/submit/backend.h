// All that goes with a lost device, and the passes that run a window on it.
#pragma once

#include <memory>
#include <optional>

#include "runtime/submit/placer.h"

namespace keel::runtime {

class Backend {
 public:
  Backend(uint32_t index, Ledger& ledger, std::shared_ptr<gpu::Faults> faults,
          codegen::DiskCache& disk, HostCopies contents);

  // What a window left undone for want of memory.
  struct Remainder {
    Window window;
    std::exception_ptr reason;
  };

  // Places, orders and submits a window that has no maps left. What could not run is moved out of
  // it and returned.
  std::optional<Remainder> run(Window& window);

  gpu::Device device;
  codegen::Pipelines pipelines;
  Submitter submitter;
  Encoder encoder;
  Placer placer;
};

}  // namespace keel::runtime
