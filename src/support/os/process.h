// This process, its forks and its exit.
#pragma once

#include <cstdint>

namespace keel {

int64_t process_id();

// What runs around every later fork(). Any may be null.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

void on_fork(ForkHandlers handlers);

// Makes exit() flush the C streams and end the process before it reaches the exit handlers that are
// registered by now. Only glibc tells a handler the exit status, so elsewhere this does nothing.
void skip_earlier_exit_handlers();

}  // namespace keel
