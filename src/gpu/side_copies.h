// A reusable command buffer of copies between the host and the device, which run beside kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gpu/device.h"

namespace keel::gpu {

// For a device that copies_beside_kernels(). Its ends are a Staging buffer and a Landing one.
class SideCopies {
 public:
  enum class Way : uint8_t {
    In,   // starts at once: see Batch::submit()
    Out,  // starts after every Batch that was submitted so far
  };

  SideCopies(std::shared_ptr<Context> context, Way way, const Buffer& target, const Buffer& source);
  SideCopies(const SideCopies&) = delete;
  SideCopies& operator=(const SideCopies&) = delete;
  ~SideCopies();

  // The range is the same in both buffers.
  void add(int64_t offset, int64_t bytes);
  // Submits what was added, and says whether there was any. The last submission must have finished.
  bool submit();
  // Whether the last submission has finished within `seconds`.
  bool wait(double seconds);
  // Throws DeviceLost if it was reported as finished but did not run.
  void check_signature() const;

 private:
  struct Handles;

  void record();

  std::shared_ptr<Context> context_;
  Way way_;
  const Buffer& target_;
  const Buffer& source_;
  Buffer signature_;
  std::unique_ptr<Handles> handles_;
  uint64_t ticket_ = 0;
  uint32_t sequence_ = 0;
};

}  // namespace keel::gpu
