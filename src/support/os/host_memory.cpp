#include "support/os/host_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "support/errors.h"
#include "support/settings.h"

namespace keel {
namespace {

// A mapping that found the disk full later would kill the process.
int reserve_space(int file, int64_t bytes) {
#ifdef __APPLE__
  fstore_t request{F_ALLOCATEALL, F_PEOFPOSMODE, 0, bytes, 0};
  return fcntl(file, F_PREALLOCATE, &request) == 0 && ftruncate(file, bytes) == 0 ? 0 : errno;
#else
  return posix_fallocate(file, 0, bytes);
#endif
}

}  // namespace

std::byte* map_memory(int64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw OutOfMemory("keel: the host has no room for a copy of {}", format_size(bytes));
  }
#ifdef __linux__
  madvise(memory, bytes, MADV_HUGEPAGE);
  madvise(memory, bytes, MADV_DONTFORK);  // or each DataLoader worker would make it copy-on-write
#endif
  return static_cast<std::byte*>(memory);
}

std::byte* map_temporary_file(int64_t bytes, const std::string& folder) {
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::string path = folder + "/keel-XXXXXX";
  const int file = mkostemp(path.data(), O_CLOEXEC);
  int error = errno;
  void* memory = MAP_FAILED;
  if (file >= 0) {
    unlink(path.c_str());
    error = reserve_space(file, bytes);
    if (error == 0) {
      memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
      error = errno;
    }
    close(file);
  }
  if (memory == MAP_FAILED) {
    throw OutOfMemory("keel: cannot keep {} in a temporary file in {}: {}", format_size(bytes),
                      folder, std::generic_category().message(error));
  }
  return static_cast<std::byte*>(memory);
}

void page_out(std::byte* data, int64_t bytes) {
  msync(data, bytes, MS_ASYNC);
  madvise(data, bytes, MADV_DONTNEED);
}

void unmap(std::byte* data, int64_t bytes) noexcept { munmap(data, bytes); }

}  // namespace keel
