// A reusable command buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpu/barriers.h"
#include "gpu/device.h"

namespace keel::gpu {

class Batch {
 public:
  static constexpr uint32_t kMaxTimestamps = 256;

  explicit Batch(std::shared_ptr<Context> context);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  // The last submission must have finished. `timestamps` bounds the calls of timestamp().
  void begin(uint32_t timestamps);
  void dispatch(const Pipeline& pipeline, std::span<const std::byte> push, uint32_t groups);
  // Quickest if the two offsets are the same modulo 4.
  void copy(Location target, Location source, int64_t bytes);
  // A few whole words travel in the command itself, which is quicker than a copy.
  static bool can_write(Location target, int64_t bytes) {
    return bytes > 0 && bytes <= 4096 && bytes % 4 == 0 && target.offset % 4 == 0;
  }
  void write(Location target, std::span<const std::byte> bytes);
  void fill(Location target, int64_t bytes, uint32_t word);
  // Later commands, in later batches too, see what earlier ones wrote.
  void barrier();
  // The same, and so does the host once the batch has finished.
  void host_barrier();
  void timestamp();
  // A copy from mapped memory, which is filled already, before all else in the batch. At most one.
  void copy_first(Location target, Location source, int64_t bytes);
  // Returns the ticket for Device::wait(). With `after_inbound`, its copies see what all SideCopies
  // that were submitted so far have brought in.
  uint64_t submit(bool after_inbound = false);

  // After the batch has finished: each timestamp, in seconds.
  std::vector<double> read_timestamps() const;

 private:
  struct Handles;

  void prepare_for(Barriers::Next next);

  std::shared_ptr<Context> context_;
  std::unique_ptr<Handles> handles_;
  std::unique_ptr<Buffer> scratch_;  // a word for each timestamp, where the device defers them
  Barriers barriers_;
  const Pipeline* bound_ = nullptr;
  bool just_dispatched_ = false;
  uint32_t timestamps_ = 0;
  bool has_prologue_ = false;
};

}  // namespace keel::gpu
