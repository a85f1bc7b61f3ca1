// Whose Python a file holds. This is the one definition; torch_keel/_user_code.py is its Python
// side.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <string_view>

namespace keel::aten {

enum class Author : uint8_t {
  User,
  Package,    // anything else that is installed
  Framework,  // Python, PyTorch, NumPy and Keel, and the code that they generate
};

// It runs no Python. The GIL must be held.
Author author_of(std::string_view file);

void bind_user_code(pybind11::module_& module);

}  // namespace keel::aten
