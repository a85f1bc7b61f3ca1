// Uploads and marks that leave the host and the device to their other work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/stream.h"

namespace keel::runtime {

// As Stream::upload(), but the bytes may cross the bus while earlier kernels run.
void start_upload(Stream& stream, memory::Pointer target, const void* source, int64_t bytes);

// Uploads bytes that are in `source` once `wait` has returned, and never change afterwards. The
// first use of the target's block that cannot be put off calls `wait`. If that throws, so does the
// use, and the target counts as the result of a failed operator.
void promise_upload(Stream& stream, memory::Pointer target, std::shared_ptr<const std::byte> source,
                    int64_t bytes, std::function<void()> wait);

// As Stream::mark(), but it has no time, and so costs no submission of its own.
std::shared_ptr<const Mark> untimed_mark(Stream& stream);

}  // namespace keel::runtime
