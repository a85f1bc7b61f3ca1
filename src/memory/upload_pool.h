// Host memory for bytes on their way to the device, reused so that it is never faulted in twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/host_copy.h"
#include "support/arithmetic.h"

namespace keel::memory {

// Thread-safe.
class UploadPool {
 public:
  static constexpr int64_t kChunkBytes = 2 * kMiB;

  // Each large copy is shared among threads, which this many bytes keep busy.
  static constexpr int64_t kMostBytes = 16 * kChunkBytes;

  using Piece = HostCopy::Piece;

  // A copy of up to kMostBytes, in order. A chunk comes back when the last piece of it is dropped.
  std::vector<Piece> copy(const std::byte* source, int64_t bytes);
  // Frees the chunks that nobody has needed since the last call.
  void trim();
  // Frees every chunk that is not in use.
  void release_spare();
  int64_t held_bytes() const;

 private:
  struct Shelf {
    std::mutex mutex;
    std::vector<std::unique_ptr<HostCopy>> spare;
    size_t fewest_spare = 0;
    int64_t chunks = 0;

    void discard(size_t count);
  };

  std::shared_ptr<std::byte> take(int64_t bytes);
  std::shared_ptr<HostCopy> take_chunk();

  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
  std::mutex mutex_;
  std::shared_ptr<HostCopy> current_;
  int64_t used_ = 0;
};

}  // namespace keel::memory
