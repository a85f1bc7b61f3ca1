// Device memory that a launcher needs for a moment.
#pragma once

#include "memory/view.h"

namespace keel::runtime {

class Stream;

// A temporary of a launcher. It may go out of scope as soon as its last use is recorded.
class Scratch {
 public:
  Scratch(Stream& stream, DType dtype, const Dims& sizes);
  Scratch(Scratch&& other) noexcept;
  Scratch& operator=(Scratch&& other) noexcept;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  // Contiguous, and uninitialised until written.
  const View& view() const { return view_; }

 private:
  Stream* stream_;
  View view_;
};

}  // namespace keel::runtime
