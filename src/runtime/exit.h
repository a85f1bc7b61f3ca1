// What a process owes its user before it ends.
#pragma once

#include "runtime/stream.h"

namespace keel::runtime {

// Throws a failure that nobody has seen. With `may_wait`, it first runs queued work that can fail.
void raise_unseen_failure(Stream& stream, bool may_wait);

}  // namespace keel::runtime
