#include "memory/upload_pool.h"

#include <algorithm>

namespace keel::memory {

std::shared_ptr<std::byte> UploadPool::take(int64_t bytes) {
  if (bytes > kChunkBytes / 2) {
    const std::shared_ptr<HostCopy> chunk = take_chunk();
    return {chunk, chunk->data()};
  }
  const std::scoped_lock lock(mutex_);
  if (!current_ || used_ + bytes > kChunkBytes) {
    current_ = take_chunk();
    used_ = 0;
  }
  std::shared_ptr<std::byte> piece(current_, current_->data() + used_);
  used_ += round_up(bytes, 64);
  return piece;
}

std::shared_ptr<HostCopy> UploadPool::take_chunk() {
  std::unique_ptr<HostCopy> chunk;
  {
    const std::scoped_lock lock(shelf_->mutex);
    if (shelf_->spare.empty()) {
      chunk = std::make_unique<HostCopy>(kChunkBytes);
      ++shelf_->chunks;
    } else {
      chunk = std::move(shelf_->spare.back());
      shelf_->spare.pop_back();
    }
    shelf_->fewest_spare = std::min(shelf_->fewest_spare, shelf_->spare.size());
  }
  return {chunk.release(), [shelf = shelf_](HostCopy* returned) {
            const std::scoped_lock lock(shelf->mutex);
            shelf->spare.emplace_back(returned);
          }};
}

void UploadPool::trim() {
  // A few stay, so that a loop whose need wavers does not free and fault in by turns.
  constexpr size_t kKept = 4;
  const std::scoped_lock lock(shelf_->mutex);
  const size_t unneeded = std::max(shelf_->fewest_spare, kKept) - kKept;
  shelf_->spare.resize(shelf_->spare.size() - unneeded);
  shelf_->chunks -= static_cast<int64_t>(unneeded);
  shelf_->fewest_spare = shelf_->spare.size();
}

int64_t UploadPool::held_bytes() const {
  const std::scoped_lock lock(shelf_->mutex);
  return shelf_->chunks * kChunkBytes;
}

}  // namespace keel::memory
