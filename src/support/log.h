// Diagnostics: KEEL_LOG lines, and warnings that the embedding program shows.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace keel {

enum class LogLevel : uint8_t { Events = 1, Submissions = 2, Kernels = 3 };

bool logs(LogLevel level);

void write_log_line(const std::string& line);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (logs(level)) write_log_line(fmt::format(format, std::forward<Args>(args)...));
}

// Queues a warning from any thread. Python can only warn on its own threads, so aten/ collects
// them there with take_warnings().
void warn(std::string message);
bool has_warnings();
std::vector<std::string> take_warnings();

}  // namespace keel
