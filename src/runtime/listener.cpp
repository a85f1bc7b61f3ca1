#include "runtime/listener.h"

namespace keel::runtime {

Listener*& Listener::of_this_thread() {
  thread_local Listener* listener = nullptr;
  return listener;
}

}  // namespace keel::runtime
