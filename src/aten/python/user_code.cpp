#include "aten/python/user_code.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace keel::aten {
namespace {

// The first of these that begins a file's name decides.
std::vector<std::pair<std::string, Author>> prefixes;

}  // namespace

Author author_of(std::string_view file) {
  const auto found =
      std::ranges::find_if(prefixes, [&](const auto& one) { return file.starts_with(one.first); });
  return found == prefixes.end() ? Author::User : found->second;
}

void bind_user_code(pybind11::module_& module) {
  pybind11::enum_<Author>(module, "Author")
      .value("USER", Author::User)
      .value("PACKAGE", Author::Package)
      .value("FRAMEWORK", Author::Framework);
  module.def("author_of", author_of);
  module.def("set_authors", [](decltype(prefixes) given) { prefixes = std::move(given); });
}

}  // namespace keel::aten
