// How a long wait lets the program's signal handlers run, though never in the middle of its work.
#pragma once

#include <atomic>

namespace keel::runtime {

struct Interrupts {
  // Called again and again, with no lock held, once a wait for results has grown long. Such a wait
  // has changed nothing, so this may throw.
  std::atomic<void (*)()> check = nullptr;
  // Called when an operator has waited long for room in the queue. It may promise that
  // Stream::catch_up() will be called after the operator, which then goes on without waiting.
  std::atomic<bool (*)()> defer = nullptr;
};

extern Interrupts interrupts;

// What a handler records has no part in the Siblings of the operator that waits.
void run_without_siblings(void (*handler)());

}  // namespace keel::runtime
