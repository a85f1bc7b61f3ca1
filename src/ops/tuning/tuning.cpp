#include "ops/tuning/tuning.h"

#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <list>
#include <sstream>
#include <utility>

#include "support/errors.h"
#include "support/log.h"
#include "support/os/replace_file.h"
#include "support/settings.h"

namespace keel::ops {
namespace {

namespace fs = std::filesystem;

// Raise this when a stored name or value changes its meaning.
constexpr int kVersion = 1;
constexpr size_t kMostFileBytes = Tuning::kMostValues * 128;

// The limits tell KEEL_EMULATE and a failed self-test from the plain device.
std::string describe(const gpu::Capabilities& device) {
  return fmt::format("{}\n{}\nunits {}, threads {}, shared {}, subgroup {}, matrix shapes {}\n",
                     device.name, device.driver, device.compute_units, device.max_workgroup_size,
                     device.max_shared_bytes, device.subgroups ? device.subgroup_size : 0,
                     device.matrix_shapes.size());
}

std::string digest(const std::string& text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string file_text(const std::string& heading, const Tuning::Values& values) {
  std::string text = heading;
  for (const auto& [name, value] : values) text += fmt::format("{} {}\n", name, value);
  return fmt::format("{}checksum: {}\n", text, digest(text));
}

// The file is sound if writing what was read would give the same text.
std::optional<Tuning::Values> parse(const std::string& heading, const std::string& text) {
  std::istringstream lines(text.substr(std::min(heading.size(), text.size())));
  Tuning::Values values;
  std::string name;
  int64_t value = 0;
  while (lines >> name && name != "checksum:" && lines >> value) values[name] = value;
  if (values.size() > Tuning::kMostValues || file_text(heading, values) != text) return {};
  return values;
}

}  // namespace

Tuning& Tuning::of(const gpu::Capabilities& device) {
  // Never destroyed, as operators may still run while the process exits.
  static auto* const kAll = new std::list<Tuning>();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (Tuning& tuning : *kAll) {
    if (tuning.name_ == device.name && tuning.driver_ == device.driver) return tuning;
  }
  return kAll->emplace_back(device, settings().cache_dir);
}

Tuning::Tuning(const gpu::Capabilities& device, const std::string& folder)
    : name_(device.name),
      driver_(device.driver),
      heading_(fmt::format("Keel tuning, version {}\n{}", kVersion, describe(device))) {
  if (folder.empty()) return;
  path_ = fmt::format("{}/tuning/{}.txt", folder, digest(describe(device)));
  load();
}

void Tuning::load() {
  std::error_code error;
  if (!fs::exists(path_, error)) return;
  std::string text;
  if (fs::is_regular_file(path_, error)) {
    std::ifstream file(path_, std::ios::binary);
    text.resize(kMostFileBytes);
    file.read(text.data(), std::ssize(text));
    text.resize(file.gcount());
  }
  if (auto values = parse(heading_, text)) {
    use(std::move(*values));
  } else {
    warn(
        fmt::format("keel: the tuning in {} is damaged or from another version, and is ignored. "
                    "`keel tune` replaces it, and `keel tune --reset` removes it.",
                    path_));
  }
}

std::optional<int64_t> Tuning::choose(const std::string& name, std::span<const int64_t> options) {
  const std::scoped_lock lock(mutex_);
  if (heard_) (*heard_)[name].assign(options.begin(), options.end());
  const auto found = values_.find(name);
  if (found == values_.end() || std::ranges::count(options, found->second) == 0) return {};
  return found->second;
}

Tuning::Values Tuning::values() const {
  const std::scoped_lock lock(mutex_);
  return values_;
}

void Tuning::use(Values values) {
  if (values.size() > kMostValues) throw BadValue("keel: more than {} tuned values", kMostValues);
  const std::scoped_lock lock(mutex_);
  values_ = std::move(values);
  in_use_ = heard_ || !values_.empty();
}

void Tuning::start_listening() {
  const std::scoped_lock lock(mutex_);
  heard_.emplace();
  in_use_ = true;
}

Tuning::Options Tuning::stop_listening() {
  const std::scoped_lock lock(mutex_);
  in_use_ = !values_.empty();
  return std::exchange(heard_, std::nullopt).value_or(Options());
}

void Tuning::save() const {
  if (path_.empty()) throw Error("keel: there is no cache folder: set KEEL_CACHE_DIR");
  const std::scoped_lock lock(mutex_);
  std::error_code error;
  if (values_.empty()) {
    fs::remove(path_, error);
    if (error) throw Error("keel: cannot remove {}: {}", path_, error.message());
    return;
  }
  const std::string text = file_text(heading_, values_);
  if (!replace_file(path_, {std::as_bytes(std::span(text))})) {
    throw Error("keel: cannot write {}: set KEEL_CACHE_DIR to a folder that can be written", path_);
  }
}

}  // namespace keel::ops
