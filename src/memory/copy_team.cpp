#include "memory/copy_team.h"

#include <algorithm>
#include <cstring>
#include <system_error>

#include "support/arithmetic.h"
#include "support/os/system.h"

namespace keel::memory {
namespace {

constexpr int64_t kWorthSharing = 2 * kMiB;
constexpr int64_t kPieceBytes = 256 * kKiB;
constexpr unsigned kMostThreads = 8;
// Large copies come in runs, and waking a thread can take as long as one of them.
constexpr double kLingerSeconds = 200e-6;

void copy_now(const Copy& copy) { std::memcpy(copy.target, copy.source, copy.bytes); }

}  // namespace

struct CopyTeam::Job {
  explicit Job(std::span<const Copy> copies) {
    // Neighbouring pieces go far apart in the order, so that threads do not fault on one huge page.
    const int64_t longest = std::ranges::max(copies, {}, &Copy::bytes).bytes;
    for (int64_t at = 0; at < longest; at += kPieceBytes) {
      for (const Copy& copy : copies) {
        if (at >= copy.bytes) continue;
        pieces.push_back(
            {copy.target + at, copy.source + at, std::min(copy.bytes - at, kPieceBytes)});
      }
    }
  }

  void work() {
    for (size_t i = taken++; i < pieces.size(); i = taken++) {
      copy_now(pieces[i]);
      ++finished;
    }
  }

  std::vector<Copy> pieces;
  std::atomic<size_t> taken = 0;
  std::atomic<size_t> finished = 0;
};

CopyTeam::~CopyTeam() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

CopyTeam& CopyTeam::shared() {
  // Never destroyed: a forked child would wait for threads that it does not have.
  static auto* const team =
      new CopyTeam(std::clamp(std::thread::hardware_concurrency() / 2, 1U, kMostThreads) - 1);
  return *team;
}

void CopyTeam::copy(std::span<const Copy> copies) {
  int64_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  if (bytes < kWorthSharing || size_ == 0) {
    std::ranges::for_each(copies, copy_now);
    return;
  }
  const auto job = std::make_shared<Job>(copies);
  post(job);
  job->work();
  while (job->finished < job->pieces.size()) std::this_thread::yield();
}

void CopyTeam::post(const std::shared_ptr<Job>& job) {
  {
    const std::scoped_lock lock(mutex_);
    latest_ = job;
    ++posted_;
    try {
      while (helpers_.size() < size_) helpers_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer helpers will do
    }
  }
  wake_.notify_all();
}

void CopyTeam::help() {
  for (uint64_t seen = 0;;) {
    for (const double end = now_seconds() + kLingerSeconds; posted_ == seen;) {
      if (now_seconds() > end) break;
    }
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return closing_ || posted_ != seen; });
    if (closing_) return;
    seen = posted_;
    const std::shared_ptr<Job> job = latest_;
    lock.unlock();
    job->work();
  }
}

}  // namespace keel::memory
