// A promise that spares interleaved writes their barriers.
#pragma once

#include <cstdint>

namespace keel::runtime {

// While one lives, the entries that this thread records promise to write different elements and
// not to read each other's results. They need no barrier, even where their ranges interleave.
class Siblings {
 public:
  Siblings();
  Siblings(const Siblings&) = delete;
  Siblings& operator=(const Siblings&) = delete;
  ~Siblings();

  // The number of this thread's innermost one, or 0.
  static uint64_t current();

 private:
  uint64_t previous_;
};

}  // namespace keel::runtime
