// A block's bytes on the host: for snapshots, and for blocks that are off the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace keel::memory {

class HostCopy {
 public:
  struct Piece {
    std::shared_ptr<const std::byte> data;
    int64_t bytes = 0;
  };

  // In memory. Throws OutOfMemory.
  explicit HostCopy(int64_t bytes);
  // In a private, nameless file in `folder`. Throws OutOfMemory if the disk has no room.
  HostCopy(int64_t bytes, const std::string& folder);
  // Bytes that are on the host already, in order. It then has no data().
  explicit HostCopy(std::vector<Piece> pieces);
  HostCopy(const HostCopy&) = delete;
  HostCopy& operator=(const HostCopy&) = delete;
  ~HostCopy();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  bool on_disk() const { return on_disk_; }
  // Of any kind of copy. They keep their bytes alive.
  static std::vector<Piece> pieces_of(const std::shared_ptr<HostCopy>& copy);
  // Lets the system write a file's pages out and take their memory back.
  void page_out() const;

  // A smaller copy is not worth a mapping, or a file, of its own.
  static constexpr int64_t kLarge = int64_t{1} << 20U;

 private:
  std::byte* data_ = nullptr;
  std::vector<Piece> pieces_;
  int64_t size_ = 0;
  bool on_disk_ = false;
};

}  // namespace keel::memory
