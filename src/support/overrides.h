// Named parameters that a test or a sweep can override without a rebuild.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace keel {

// The value set for `name`, such as "gemm.tile_m", or else `built_in`. Cheap while none is set.
int64_t overridable(std::string_view name, int64_t built_in);

// Sets a parameter, or with no value goes back to the built-in one.
void set_override(const std::string& name, std::optional<int64_t> value);

}  // namespace keel
