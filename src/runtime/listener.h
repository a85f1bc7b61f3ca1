// Hears what one thread asks of the streams, while that work runs as usual.
#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/pointer.h"

namespace keel::runtime {

class Stream;
struct Entry;

class Listener {
 public:
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // This thread's, or null.
  static Listener* current() { return of_this_thread(); }

  // The stream's lock is held during these two.
  virtual void allocated(Stream& stream, memory::Pointer block, int64_t bytes) = 0;
  virtual void ran_out_of_memory() = 0;

  virtual void released(memory::Pointer block) noexcept = 0;
  // The next entry uploads bytes from there.
  virtual void will_upload(const std::byte* source) = 0;
  // Returns whether the entry goes on the tape.
  virtual bool recorded(Stream& stream, const Entry& entry) = 0;
  // The thread does something that no entry stands for, such as "it waits for the device".
  // `waits` says whether that needs the work so far to have run. It may throw.
  virtual void left_the_tape(const char* what, bool waits) = 0;

 protected:
  Listener() = default;
  ~Listener() = default;

  static Listener*& of_this_thread();
};

}  // namespace keel::runtime
