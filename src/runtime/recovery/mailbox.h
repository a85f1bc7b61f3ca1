// Carries what stops the tape from where it runs to the threads that recorded it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <utility>

namespace keel::runtime {

class Mailbox {
 public:
  enum class Kind : uint8_t {
    Fatal,    // the device is gone for good; raised every time
    Blocked,  // the tape is kept, but cannot run until memory is found
  };

  // The first of a kind is kept.
  void post(Kind kind, std::exception_ptr error) {
    const std::scoped_lock lock(mutex_);
    if (!slot(kind)) slot(kind) = std::move(error);
    posted_ |= bit(kind);
  }

  void withdraw(Kind kind) {
    if (!has(kind)) return;
    const std::scoped_lock lock(mutex_);
    slot(kind) = nullptr;
    posted_ &= ~bit(kind);
  }

  bool has(Kind kind) const { return (posted_.load() & bit(kind)) != 0; }

  void raise(Kind kind) {
    if (!has(kind)) return;
    std::unique_lock lock(mutex_);
    const std::exception_ptr error = slot(kind);
    if (kind != Kind::Fatal) {
      slot(kind) = nullptr;
      posted_ &= ~bit(kind);
    }
    lock.unlock();
    if (error) std::rethrow_exception(error);
  }

 private:
  static uint32_t bit(Kind kind) { return 1U << static_cast<uint32_t>(kind); }
  std::exception_ptr& slot(Kind kind) { return errors_.at(static_cast<size_t>(kind)); }

  std::mutex mutex_;
  std::array<std::exception_ptr, 2> errors_;
  std::atomic<uint32_t> posted_ = 0;
};

}  // namespace keel::runtime
