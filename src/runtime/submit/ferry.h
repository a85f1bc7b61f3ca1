// Carries one batch's transfers across the bus while the kernels of other batches run.
#pragma once

#include <cstdint>

#include "gpu/side_copies.h"

namespace keel::runtime {

// The batch itself only copies between a block and the landing, within the device's memory. Bytes
// on their way in reach the landing before the batch starts, and those on their way out leave it
// after the batch has ended. So no other queue ever touches a block, and blocks need no more care
// than on one queue.
class Ferry {
 public:
  using Way = gpu::SideCopies::Way;
  struct Berth {
    std::byte* on_host;
    gpu::Location on_device;
  };

  // What each ferry holds, on the host and again on the device.
  static int64_t capacity(const gpu::Capabilities& device);

  // Throws OutOfMemory.
  explicit Ferry(const gpu::Device& device);

  bool has_room(int64_t bytes) const;
  // `block` is the other end of the batch's own copy.
  Berth take(Way way, int64_t bytes, gpu::Location block);

  // Call these just before and after the batch is submitted. The first says whether it has to wait.
  bool bring_in() { return inbound_.submit(); }
  void take_out();

  // Whether both ways have finished within `seconds`. The batch must have.
  bool wait(double seconds) { return inbound_.wait(0) && outbound_.wait(seconds); }
  void check_signatures() const;

 private:
  gpu::Buffer staging_;
  gpu::Buffer landing_;
  gpu::SideCopies inbound_;
  gpu::SideCopies outbound_;
  int64_t used_ = 0;
};

}  // namespace keel::runtime
