#include "memory/upload_pool.h"

#include <algorithm>
#include <utility>

#include "memory/copy_team.h"

namespace keel::memory {

std::vector<UploadPool::Piece> UploadPool::copy(const std::byte* source, int64_t bytes) {
  std::vector<Piece> pieces;
  std::vector<Copy> copies;
  for (int64_t done = 0; done < bytes; done += kChunkBytes) {
    const int64_t size = std::min(bytes - done, kChunkBytes);
    std::shared_ptr<std::byte> piece = take(size);
    copies.push_back({piece.get(), source + done, size});
    pieces.push_back({std::move(piece), size});
  }
  CopyTeam::shared().copy(copies);
  return pieces;
}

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

void UploadPool::Shelf::discard(size_t count) {
  spare.erase(spare.begin(), spare.begin() + static_cast<ptrdiff_t>(count));
  chunks -= static_cast<int64_t>(count);
  fewest_spare = spare.size();
}

void UploadPool::trim() {
  // A few stay, so that a loop whose need wavers does not free and fault in by turns.
  constexpr size_t kKept = 4;
  const std::scoped_lock lock(shelf_->mutex);
  shelf_->discard(std::max(shelf_->fewest_spare, kKept) - kKept);
}

void UploadPool::release_spare() {
  const std::scoped_lock lock(shelf_->mutex);
  shelf_->discard(shelf_->spare.size());
}

int64_t UploadPool::held_bytes() const {
  const std::scoped_lock lock(shelf_->mutex);
  return shelf_->chunks * kChunkBytes;
}

}  // namespace keel::memory
