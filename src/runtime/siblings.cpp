#include "runtime/siblings.h"

#include <atomic>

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

}  // namespace keel::runtime
