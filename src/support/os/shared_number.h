// A number in a file, which several processes change in turn.
#pragma once

#include <functional>
#include <string>

namespace keel {

// Replaces the number by `change` of it, under a lock. A new or damaged file holds 0. Makes the
// folder. Says whether it succeeded.
bool change_shared_number(const std::string& path, const std::function<double(double)>& change);

}  // namespace keel
