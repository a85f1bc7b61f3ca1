#include "support/os/folders.h"

#include "support/os/environment.h"

namespace keel {
namespace {

#ifdef __APPLE__
constexpr const char* kDataInHome = "Library/Application Support";
#else
constexpr const char* kDataInHome = ".local/share";
#endif

std::string keel_folder(const char* variable, const char* in_home) {
  const std::string root = environment_variable(variable).value_or("");
  if (!root.empty()) return root + "/keel";
  const std::string home = environment_variable("HOME").value_or("");
  return home.empty() ? "" : home + "/" + in_home + "/keel";
}

}  // namespace

std::string user_cache_folder() { return keel_folder("XDG_CACHE_HOME", ".cache"); }

std::string user_data_folder() { return keel_folder("XDG_DATA_HOME", kDataInHome); }

}  // namespace keel
