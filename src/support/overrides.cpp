#include "support/overrides.h"

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

namespace keel {
namespace {

std::mutex values_mutex;
std::map<std::string, int64_t, std::less<>> values;
std::atomic<bool> any_value = false;

}  // namespace

int64_t overridable(std::string_view name, int64_t built_in) {
  if (!any_value.load(std::memory_order_relaxed)) return built_in;
  const std::scoped_lock lock(values_mutex);
  const auto found = values.find(name);
  return found == values.end() ? built_in : found->second;
}

void set_override(const std::string& name, std::optional<int64_t> value) {
  const std::scoped_lock lock(values_mutex);
  if (value) {
    values[name] = *value;
  } else {
    values.erase(name);
  }
  any_value = !values.empty();
}

}  // namespace keel
