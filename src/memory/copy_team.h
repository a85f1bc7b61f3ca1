// Large copies in host memory. One core reaches a fraction of what the link to a GPU carries, and
// less still on pages that it must fault in.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace keel::memory {

struct Copy {
  std::byte* target = nullptr;
  const std::byte* source = nullptr;
  int64_t bytes = 0;
};

// Thread-safe. The caller copies too, so it never waits for a helper to wake.
class CopyTeam {
 public:
  // The helpers start with the first large copy.
  explicit CopyTeam(size_t helpers) : size_(helpers) {}
  CopyTeam(const CopyTeam&) = delete;
  CopyTeam& operator=(const CopyTeam&) = delete;
  ~CopyTeam();

  // The process's own. It leaves half of the cores to data loaders.
  static CopyTeam& shared();

  // No target may overlap another range.
  void copy(std::span<const Copy> copies);
  size_t threads() const { return size_ + 1; }

 private:
  struct Job;

  void post(const std::shared_ptr<Job>& job);
  void help();

  size_t size_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::shared_ptr<Job> latest_;
  std::atomic<uint64_t> posted_ = 0;
  bool closing_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace keel::memory
