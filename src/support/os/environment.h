// The process's environment variables.
#pragma once

#include <optional>
#include <string>

namespace keel {

std::optional<std::string> environment_variable(const char* name);

// With no value, the variable is removed.
void set_environment_variable(const char* name, const std::optional<std::string>& value);

}  // namespace keel
