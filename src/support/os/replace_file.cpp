#include "support/os/replace_file.h"

#include <fmt/format.h>

#include <atomic>
#include <filesystem>
#include <fstream>

#include "support/os/process.h"

namespace keel {

bool replace_file(const std::string& path,
                  std::initializer_list<std::span<const std::byte>> pieces) {
  namespace fs = std::filesystem;
  static std::atomic<int64_t> drafts = 0;
  std::error_code error;
  fs::create_directories(fs::path(path).parent_path(), error);
  const std::string draft =
      fmt::format("{}.{}.{}{}", path, process_id(), drafts++, fs::path(path).extension().string());
  std::ofstream file(draft, std::ios::binary);
  for (const std::span<const std::byte> piece : pieces) {
    file.write(reinterpret_cast<const char*>(piece.data()), std::ssize(piece));
  }
  file.close();
  if (file) fs::rename(draft, path, error);
  if (file && !error) return true;
  fs::remove(draft, error);
  return false;
}

}  // namespace keel
