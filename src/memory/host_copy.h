// A block's bytes on the host: for snapshots, and for blocks that are off the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace keel::memory {

class HostCopy {
 public:
  // In memory. Throws OutOfMemory.
  explicit HostCopy(int64_t bytes);
  // In a private, nameless file in `folder`. Throws OutOfMemory if the disk has no room.
  HostCopy(int64_t bytes, const std::string& folder);
  HostCopy(const HostCopy&) = delete;
  HostCopy& operator=(const HostCopy&) = delete;
  ~HostCopy();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  bool on_disk() const { return on_disk_; }
  // Lets the system write a file's pages out and take their memory back.
  void page_out() const;

  // A smaller copy is not worth a mapping, or a file, of its own.
  static constexpr int64_t kLarge = int64_t{1} << 20U;

 private:
  std::byte* data_ = nullptr;
  int64_t size_;
  bool on_disk_ = false;
};

}  // namespace keel::memory
