// Shared libraries that are loaded at run time.
#pragma once

#include <string>

namespace keel {

// Null if the library or the symbol is missing. The library stays loaded.
void* load_symbol(const char* library, const char* symbol);

// The file that holds a loaded symbol, with links resolved. Empty if that is not known.
std::string library_of(const void* symbol);

}  // namespace keel
