// Every KEEL_* environment variable that the core reads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace keel {

struct Settings {
  std::string device;                   // KEEL_DEVICE
  bool emulate_apple = false;           // KEEL_EMULATE
  bool fallback_is_error = false;       // KEEL_FALLBACK
  std::optional<int64_t> memory_limit;  // KEEL_MEMORY_LIMIT
  bool spill = false;                   // KEEL_SPILL
  bool fuse = true;                     // KEEL_FUSE
  bool cpu_rng = false;                 // KEEL_RNG
  bool recovery = true;                 // KEEL_RECOVERY
  std::string cache_dir;                // KEEL_CACHE_DIR
  int log_level = 0;                    // KEEL_LOG
  std::string fault;                    // KEEL_FAULT
  bool check_access = false;            // KEEL_CHECK
  bool validate = false;                // KEEL_VALIDATE

  // Throws BadValue, naming the valid values, for one that it does not know.
  static Settings from_environment();
};

// The process's settings, read on the first call.
const Settings& settings();

// Reads a size as people type it: "4GiB", "4 gb", "512M", "1.5G", "1000".
int64_t parse_size(std::string_view text);

// For example "1.50 GiB".
std::string format_size(int64_t bytes);

}  // namespace keel
