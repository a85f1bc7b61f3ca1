#include "support/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <initializer_list>
#include <span>

#include "support/arithmetic.h"
#include "support/errors.h"
#include "support/os/environment.h"
#include "support/os/folders.h"
#include "support/text.h"

namespace keel {
namespace {

constexpr auto kOn = std::to_array<std::string_view>({"1", "true", "on", "yes"});
constexpr auto kOff = std::to_array<std::string_view>({"0", "false", "off", "no"});

std::string text_of(const char* name) { return trimmed(environment_variable(name).value_or("")); }

bool is_among(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// The position of the variable's value among `valid`; the first is the default. Every word for on
// or off stands for "1" or "0".
int choice(const char* name, std::initializer_list<std::string_view> valid) {
  std::string word = folded(text_of(name));
  if (word.empty()) return 0;
  if (is_among(word, kOn)) word = "1";
  if (is_among(word, kOff)) word = is_among("none", valid) ? "none" : "0";
  const auto* found = std::ranges::find(valid, word);
  if (found == valid.end()) {
    throw BadValue("keel: {}='{}' is not valid. Use one of: {}{}.", name, text_of(name),
                   fmt::join(valid, ", "),
                   is_among("1", valid) ? ", true, false, on, off, yes, no" : "");
  }
  return static_cast<int>(found - valid.begin());
}

// No shell has expanded a "~" that was quoted, or that came from a .env file.
std::string folder_of(const char* name) {
  const std::string path = text_of(name);
  return path == "~" || path.starts_with("~/") ? text_of("HOME") + path.substr(1) : path;
}

// The bytes in one `unit`, or 0 if it is none. As for dd and sort, "G" and "GiB" are powers of
// 1024, and "GB" is a power of 1000.
double unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos) return 0;
  if (rest == "b") return std::pow(1000.0, power + 1);
  return rest.empty() || rest == "i" || rest == "ib" ? std::pow(1024.0, power + 1) : 0;
}

}  // namespace

Settings Settings::from_environment() {
  Settings read;
  read.device = text_of("KEEL_DEVICE");
  read.emulate_apple = choice("KEEL_EMULATE", {"none", "apple"}) == 1;
  read.fallback_is_error = choice("KEEL_FALLBACK", {"warn", "error"}) == 1;
  read.spill = choice("KEEL_SPILL", {"0", "1"}) == 1;
  read.fuse = choice("KEEL_FUSE", {"1", "0"}) == 0;
  read.cpu_rng = choice("KEEL_RNG", {"device", "cpu"}) == 1;
  read.recovery = choice("KEEL_RECOVERY", {"1", "0"}) == 0;
  read.log_level = choice("KEEL_LOG", {"0", "1", "2", "3"});
  read.check_access = choice("KEEL_CHECK", {"0", "1"}) == 1;
  read.validate = choice("KEEL_VALIDATE", {"0", "1"}) == 1;
  read.fault = fmt::format("{}", fmt::join(comma_separated(text_of("KEEL_FAULT")), ","));
  read.cache_dir = folder_of("KEEL_CACHE_DIR");
  if (read.cache_dir.empty()) read.cache_dir = user_cache_folder();
  if (const std::string limit = text_of("KEEL_MEMORY_LIMIT"); !limit.empty()) {
    try {
      read.memory_limit = parse_size(limit);
    } catch (const BadValue& error) {
      throw BadValue("{} (from KEEL_MEMORY_LIMIT)", error.what());
    }
  }
  return read;
}

const Settings& settings() {
  // Never destroyed: threads may still log while the process exits.
  static const Settings* const kSettings = new Settings(Settings::from_environment());
  return *kSettings;
}

int64_t parse_size(std::string_view text) {
  double number = 0;
  double scale = 1;
  bool fraction = false;
  bool digits = false;
  size_t at = std::min(text.find_first_not_of(" \t"), text.size());
  for (; at < text.size(); ++at) {
    if (text[at] == '.' && !fraction) {
      fraction = true;
    } else if (text[at] >= '0' && text[at] <= '9') {
      number = (number * 10) + (text[at] - '0');
      scale *= fraction ? 10 : 1;
      digits = true;
    } else {
      break;
    }
  }
  std::string unit;
  for (const unsigned char letter : text.substr(at)) {
    if (std::isspace(letter) == 0) unit += static_cast<char>(std::tolower(letter));
  }
  const double bytes = number * unit_bytes(unit) / scale;
  if (!digits || std::isnan(bytes) || bytes < 1 || bytes >= 0x1p62) {
    throw BadValue(
        "keel: '{}' is not a size. Write a positive number of bytes, or add a unit: 4GiB, 4 gb, "
        "512M, 1.5G.",
        text);
  }
  return static_cast<int64_t>(bytes);
}

std::string format_size(int64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; value >= kKiB && unit + 1 < kUnits.size(); ++unit) value /= kKiB;
  return fmt::format("{:.2f} {}", value, kUnits.at(unit));
}

}  // namespace keel
