// All that goes with a lost device, and the passes that run a window on it.
#pragma once

#include <memory>
#include <optional>

#include "runtime/submit/placer.h"

namespace keel::runtime {

class Backend {
 public:
  // What it uses of an owner that outlives it. Each part of it gets only those that it needs.
  struct Owner {
    const Settings& settings;
    std::shared_ptr<gpu::Faults> faults;
    codegen::DiskCache& disk;
    Pace& pace;
    Meter& meter;
    Failures& failures;
    const std::atomic<bool>& closing;
  };

  Backend(uint32_t index, const Owner& owner, HostCopies contents);

  // What a window left undone for want of memory.
  struct Remainder {
    Window window;
    std::exception_ptr reason;
  };

  // Places, orders and submits a window that has no maps left. What could not run is moved out of
  // it and returned. With `more_follow`, the next call may be the one that submits it.
  std::optional<Remainder> run(Window& window, bool more_follow);

  gpu::Device device;
  codegen::Pipelines pipelines;
  Submitter submitter;
  Encoder encoder;
  Placer placer;
};

}  // namespace keel::runtime
