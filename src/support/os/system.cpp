#include "support/os/system.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "support/arithmetic.h"

#ifdef __APPLE__
#include <mach/mach.h>
#endif

namespace keel {
namespace {

#ifndef __APPLE__
// The number after `key`, or with no key the first number. A limit of "max" gives none.
std::optional<int64_t> read_number(const std::filesystem::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct CgroupFiles {
  const char* root;
  const char* membership;  // what precedes the group's path in /proc/self/cgroup
  const char* limit;
  const char* usage;
  const char* reclaimable;
};

// Limits nest, so the tightest of the group and its parents counts.
int64_t clamp_to_cgroup(int64_t available, const CgroupFiles& files) {
  std::filesystem::path group;
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const size_t at = line.find(files.membership);
    if (at != std::string::npos) group = line.substr(line.find('/', at) + 1);
  }
  for (;; group = group.parent_path()) {
    const std::filesystem::path folder = files.root / group;
    const auto limit = read_number(folder / files.limit);
    const auto usage = read_number(folder / files.usage);
    if (limit && usage) {
      const int64_t cached = read_number(folder / "memory.stat", files.reclaimable).value_or(0);
      available = std::min(available, *limit - std::max<int64_t>(*usage - cached, 0));
    }
    if (!group.has_relative_path()) return available;
  }
}
#endif

}  // namespace

int64_t physical_host_bytes() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

int64_t available_host_bytes() {
#ifdef __APPLE__
  static const mach_port_t kHost = mach_host_self();  // each call would take another reference
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(kHost, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return physical_host_bytes() / 2;
  }
  // macOS keeps few pages free. It can compress or page out all but these, which are also what its
  // own measure of memory pressure counts.
  const int64_t pinned = int64_t{pages.wire_count} + pages.compressor_page_count;
  return std::max<int64_t>(physical_host_bytes() - (pinned * sysconf(_SC_PAGESIZE)), 0);
#else
  int64_t available =
      read_number("/proc/meminfo", "MemAvailable:").value_or(physical_host_bytes() / kKiB / 2) *
      kKiB;
  available = clamp_to_cgroup(
      available, {"/sys/fs/cgroup", "0::/", "memory.max", "memory.current", "inactive_file"});
  available =
      clamp_to_cgroup(available, {"/sys/fs/cgroup/memory", ":memory:/", "memory.limit_in_bytes",
                                  "memory.usage_in_bytes", "total_inactive_file"});
  return std::max<int64_t>(available, 0);
#endif
}

}  // namespace keel
