#include "runtime/siblings.h"

#include <atomic>
#include <memory>
#include <utility>

#include "runtime/interrupts.h"

namespace keel::runtime {
namespace {

thread_local uint64_t current_siblings = 0;

}  // namespace

Siblings::Siblings() : previous_(current_siblings) {
  static std::atomic<uint64_t> families = 0;
  current_siblings = ++families;
}

Siblings::~Siblings() { current_siblings = previous_; }

uint64_t Siblings::current() { return current_siblings; }

void run_without_siblings(void (*handler)()) {
  uint64_t outer = std::exchange(current_siblings, 0);
  const std::unique_ptr<uint64_t, void (*)(const uint64_t*)> restore(
      &outer, [](const uint64_t* family) { current_siblings = *family; });
  handler();
}

}  // namespace keel::runtime
