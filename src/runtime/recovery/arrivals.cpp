#include "runtime/recovery/arrivals.h"

#include "memory/upload_pool.h"

namespace keel::runtime {

bool Arrivals::note_write(const Entry& entry, const Access& access, int64_t most_bytes) {
  receiving_ = false;
  // A smaller piece would keep a chunk of the pool that is mostly other bytes.
  if (access.block.bytes < memory::UploadPool::kChunkBytes) return false;
  const uint64_t key = access.block.key();
  const auto* upload = std::get_if<Upload>(&entry.work);
  if (upload != nullptr && access.offset == 0) {
    forget(key);
    if (bytes_ + access.block.bytes <= most_bytes) blocks_[key].block = access.block;
  }
  const auto found = blocks_.find(key);
  if (found == blocks_.end()) return false;
  Arrival& arrival = found->second;
  const bool ends = access.offset + access.bytes == access.block.bytes;
  if (upload == nullptr || access.offset != arrival.bytes ||
      (!ends && access.bytes < memory::UploadPool::kChunkBytes)) {
    forget(key);
    return false;
  }
  arrival.pieces.push_back({upload->bytes, access.bytes});
  arrival.bytes += access.bytes;
  bytes_ += access.bytes;
  receiving_ = !ends;
  return true;
}

void Arrivals::forget(uint64_t key) {
  if (blocks_.empty()) return;
  if (const auto node = blocks_.extract(key)) bytes_ -= node.mapped().bytes;
}

std::vector<memory::Block> Arrivals::abandon(bool only_unfinished) {
  std::vector<memory::Block> abandoned;
  for (const auto& [key, arrival] : blocks_) {
    if (!only_unfinished || arrival.bytes < arrival.block.bytes) abandoned.push_back(arrival.block);
  }
  for (const memory::Block& block : abandoned) forget(block.key());
  return abandoned;
}

HostCopies Arrivals::copies() const {
  HostCopies copies;
  for (const auto& [key, arrival] : blocks_) {
    copies[key] = std::make_shared<memory::HostCopy>(arrival.pieces);
  }
  return copies;
}

}  // namespace keel::runtime
