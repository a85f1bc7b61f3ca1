#include "codegen/disk_cache.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "support/os/replace_file.h"

namespace keel::codegen {
namespace {

namespace fs = std::filesystem;

// An entry is this, the SPIR-V, then the driver's data.
struct Header {
  uint64_t checksum;
  uint64_t spirv_words;
};

uint64_t checksum_of(const Binary& binary) {
  const uint64_t first = XXH3_64bits(binary.spirv.data(), binary.spirv.size() * sizeof(uint32_t));
  return XXH3_64bits_withSeed(binary.driver_data.data(), binary.driver_data.size(), first);
}

template <class T>
void read_into(std::ifstream& file, T* items, size_t count) {
  file.read(reinterpret_cast<char*>(items), static_cast<std::streamsize>(count * sizeof(T)));
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, int64_t bound_bytes)
    : root_(folder), folder_(folder.empty() ? "" : folder + "/kernels"), bound_(bound_bytes) {}

std::string DiskCache::path_of(const std::string& key) const {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return fmt::format("{}/{:016x}{:016x}.kernel", folder_, hash.high64, hash.low64);
}

std::optional<Binary> DiskCache::load(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string path = path_of(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size < sizeof(Header) || size > static_cast<uintmax_t>(bound_)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  Header header{};
  read_into(file, &header, 1);
  const uintmax_t body = size - sizeof(Header);
  if (header.spirv_words > body / sizeof(uint32_t)) return std::nullopt;
  Binary binary{std::vector<uint32_t>(header.spirv_words),
                std::vector<std::byte>(body - (header.spirv_words * sizeof(uint32_t)))};
  read_into(file, binary.spirv.data(), binary.spirv.size());
  read_into(file, binary.driver_data.data(), binary.driver_data.size());
  if (!file || checksum_of(binary) != header.checksum) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return binary;
}

void DiskCache::store(const std::string& key, const Binary& binary) {
  if (folder_.empty()) return;
  constexpr int64_t kStoresPerTrim = 256;
  if (stored_++ % kStoresPerTrim == 0) trim();
  const Header header{checksum_of(binary), binary.spirv.size()};
  replace_file(path_of(key), {std::as_bytes(std::span(&header, 1)),
                              std::as_bytes(std::span(binary.spirv)), binary.driver_data});
}

int64_t DiskCache::trim() const {
  struct File {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<File> files;
  int64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code vanished;
    const auto bytes = static_cast<int64_t>(entry->file_size(vanished));
    if (vanished || entry->path().extension() != ".kernel") continue;
    files.push_back({entry->last_write_time(vanished), bytes, entry->path()});
    total += bytes;
  }
  if (total <= bound_) return total;
  std::ranges::sort(files, {}, &File::used);
  for (const File& file : files) {
    if (total <= bound_ / 4 * 3) break;
    if (fs::remove(file.path, error)) total -= file.bytes;
  }
  return total;
}

}  // namespace keel::codegen
