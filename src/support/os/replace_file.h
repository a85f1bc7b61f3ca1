// Writing a file that other processes may be reading or writing.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>

namespace keel {

// Writes the pieces to a draft beside `path`, with the same extension, and renames it, so that a
// reader finds the old file or the new one, whole. Makes the folder. Says whether it succeeded.
bool replace_file(const std::string& path,
                  std::initializer_list<std::span<const std::byte>> pieces);

}  // namespace keel
