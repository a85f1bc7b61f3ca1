#include "memory/host_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "support/errors.h"
#include "support/settings.h"

namespace keel::memory {
namespace {

// Takes the disk space now: a mapping that found the disk full later would kill the process.
int reserve_space(int file, int64_t bytes) {
#ifdef __APPLE__
  fstore_t request{F_ALLOCATEALL, F_PEOFPOSMODE, 0, bytes, 0};
  return fcntl(file, F_PREALLOCATE, &request) == 0 && ftruncate(file, bytes) == 0 ? 0 : errno;
#else
  return posix_fallocate(file, 0, bytes);
#endif
}

}  // namespace

HostCopy::HostCopy(int64_t bytes) : size_(bytes) {
  void* memory = bytes < kLarge ? std::malloc(bytes)
                                : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == nullptr || memory == MAP_FAILED) {
    throw OutOfMemory("keel: the host has no room for a copy of {}", format_size(bytes));
  }
#ifdef __linux__
  if (bytes >= kLarge) {
    madvise(memory, bytes, MADV_HUGEPAGE);
    madvise(memory, bytes, MADV_DONTFORK);  // or each DataLoader worker would make it copy-on-write
  }
#endif
  data_ = static_cast<std::byte*>(memory);
}

HostCopy::HostCopy(int64_t bytes, const std::string& folder) : size_(bytes), on_disk_(true) {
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
  data_ = static_cast<std::byte*>(memory);
}

HostCopy::~HostCopy() {
  if (on_disk_ || size_ >= kLarge) {
    munmap(data_, size_);
  } else {
    std::free(data_);
  }
}

void HostCopy::page_out() const {
  if (!on_disk_) return;
  msync(data_, size_, MS_ASYNC);
  madvise(data_, size_, MADV_DONTNEED);
}

}  // namespace keel::memory
