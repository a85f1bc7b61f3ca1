// A cache or queue, and its bound: a row of memory_summary().
#pragma once

#include <cstdint>
#include <string>

namespace keel {

struct Holding {
  std::string name;
  int64_t used = 0;
  int64_t bound = 0;
  bool in_bytes = true;  // otherwise a count
};

}  // namespace keel
