#include "support/log.h"

#include <atomic>
#include <cstdio>
#include <mutex>

#include "support/settings.h"

namespace keel {
namespace {

constexpr size_t kMaxQueuedWarnings = 64;

std::mutex warnings_mutex;
std::vector<std::string> warnings;
std::atomic<bool> any_warning = false;

}  // namespace

bool logs(LogLevel level) { return settings().log_level >= static_cast<int>(level); }

void write_log_line(const std::string& line) {
  std::fputs(fmt::format("[keel] {}\n", line).c_str(), stderr);
}

void warn(std::string message) {
  const std::scoped_lock lock(warnings_mutex);
  if (warnings.size() < kMaxQueuedWarnings) warnings.push_back(std::move(message));
  any_warning = true;
}

bool has_warnings() { return any_warning.load(std::memory_order_relaxed); }

std::vector<std::string> take_warnings() {
  const std::scoped_lock lock(warnings_mutex);
  any_warning = false;
  return std::exchange(warnings, {});
}

}  // namespace keel
