// Large stretches of the host's memory, taken straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace keel {

// Both throw OutOfMemory. A forked child does not inherit the first.
std::byte* map_memory(int64_t bytes);
// Backed by a private, nameless file in `folder`, whose disk space is taken at once.
std::byte* map_temporary_file(int64_t bytes, const std::string& folder);

// Lets the system write a file's pages out and take their memory back.
void page_out(std::byte* data, int64_t bytes);
void unmap(std::byte* data, int64_t bytes) noexcept;

}  // namespace keel
