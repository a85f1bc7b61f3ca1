// Keel's folders in the user's home. Each is empty if there is no home, and may not exist yet.
#pragma once

#include <string>

namespace keel {

// For what can be made again, and so may be deleted at any time.
std::string user_cache_folder();

// For what the user would miss.
std::string user_data_folder();

}  // namespace keel
