// The opaque value that PyTorch holds as a tensor's data pointer.
#pragma once

#include <cstdint>

namespace keel::memory {

// (device, block, offset), never a GPU address. The offset is in the low bits, so adding bytes to
// the raw value works. Block 0 is null.
class Pointer {
 public:
  static constexpr unsigned kOffsetBits = 37;
  static constexpr unsigned kBlockBits = 22;
  static constexpr unsigned kDeviceBits = 4;

  Pointer() = default;
  Pointer(uint32_t device, uint32_t block)
      : bits_(((uint64_t{device} << kBlockBits) | block) << kOffsetBits) {}
  static Pointer from_raw(const void* raw) { return Pointer(reinterpret_cast<uintptr_t>(raw)); }

  // NOLINTNEXTLINE(performance-no-int-to-ptr): the value is never dereferenced.
  void* raw() const { return reinterpret_cast<void*>(bits_); }
  uint32_t device() const { return static_cast<uint32_t>(bits_ >> (kOffsetBits + kBlockBits)); }
  uint32_t block() const {
    return static_cast<uint32_t>(bits_ >> kOffsetBits) & ((1U << kBlockBits) - 1);
  }
  int64_t offset() const { return static_cast<int64_t>(bits_ & ((1ULL << kOffsetBits) - 1)); }
  bool is_null() const { return block() == 0; }

  Pointer operator+(int64_t bytes) const { return Pointer(bits_ + static_cast<uint64_t>(bytes)); }
  bool operator==(const Pointer&) const = default;

 private:
  explicit Pointer(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

// Every block starts at a multiple of this many bytes.
inline constexpr int64_t kBlockAlignment = 256;

}  // namespace keel::memory
