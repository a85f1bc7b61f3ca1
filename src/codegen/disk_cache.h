// Compiled kernels on disk, shared between processes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace keel::codegen {

struct Binary {
  std::vector<uint32_t> spirv;
  std::vector<std::byte> driver_data;
};

// Thread-safe. A folder that is missing, full or read-only only makes it miss.
class DiskCache {
 public:
  DiskCache(const std::string& folder, int64_t bound_bytes);

  // `key` is any text. A damaged entry is a miss.
  std::optional<Binary> load(const std::string& key) const;
  void store(const std::string& key, const Binary& binary);

  // The bytes on disk, after dropping the oldest entries if they exceed the bound.
  int64_t trim() const;
  int64_t bound() const { return bound_; }
  // The folder that it was given, of which it uses only kernels/.
  const std::string& root() const { return root_; }

 private:
  std::string path_of(const std::string& key) const;

  std::string root_;
  std::string folder_;
  int64_t bound_;
  std::atomic<int64_t> stored_ = 0;
};

}  // namespace keel::codegen
