#include "memory/host_copy.h"

#include <cstdlib>
#include <utility>

#include "support/errors.h"
#include "support/os/host_memory.h"

namespace keel::memory {

HostCopy::HostCopy(int64_t bytes)
    : data_(bytes < kLarge ? static_cast<std::byte*>(std::malloc(bytes)) : map_memory(bytes)),
      size_(bytes) {
  if (data_ == nullptr) throw OutOfMemory("keel: the host has no room for {} bytes", bytes);
}

HostCopy::HostCopy(int64_t bytes, const std::string& folder)
    : data_(map_temporary_file(bytes, folder)), size_(bytes), on_disk_(true) {}

HostCopy::HostCopy(std::vector<Piece> pieces) : pieces_(std::move(pieces)) {
  for (const Piece& piece : pieces_) size_ += piece.bytes;
}

HostCopy::~HostCopy() {
  if (data_ == nullptr) return;
  if (on_disk_ || size_ >= kLarge) {
    unmap(data_, size_);
  } else {
    std::free(data_);
  }
}

std::vector<HostCopy::Piece> HostCopy::pieces_of(const std::shared_ptr<HostCopy>& copy) {
  if (copy->data_ == nullptr) return copy->pieces_;
  return {{{copy, copy->data_}, copy->size_}};
}

void HostCopy::page_out() const {
  if (on_disk_) keel::page_out(data_, size_);
}

}  // namespace keel::memory
