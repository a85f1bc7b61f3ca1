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
#include "support/os/folders.h"
#include "support/os/replace_file.h"
#include "support/settings.h"

namespace keel::ops {
namespace {

namespace fs = std::filesystem;

// Raise this when a stored name or value changes its meaning.
constexpr int kVersion = 1;
constexpr size_t kMostFileBytes = Tuning::kMostValues * 128;

constexpr int kHeadingLines = 4;  // the version, then what describe() gives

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

std::string first_lines(const std::string& text, int count) {
  size_t end = 0;
  for (int line = 0; line < count; ++line) end = std::min(text.find('\n', end), text.size()) + 1;
  return text.substr(0, end);
}

// The file is sound if writing what was read would give the same text.
std::optional<Tuning::Values> parse(const std::string& text) {
  const std::string heading = first_lines(text, kHeadingLines);
  std::istringstream lines(text.substr(heading.size()));
  Tuning::Values values;
  std::string name;
  int64_t value = 0;
  while (lines >> name && name != "checksum:" && lines >> value) values[name] = value;
  if (values.size() > Tuning::kMostValues || file_text(heading, values) != text) return {};
  return values;
}

// The heading without the limits, which depend on what a release of Keel makes of the device.
std::string owner_of(const std::string& text) { return first_lines(text, kHeadingLines - 1); }

std::string read(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return "";
  std::string text(kMostFileBytes, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(text.data(), std::ssize(text));
  text.resize(file.gcount());
  return text;
}

std::vector<fs::path> files_below(const std::string& folder) {
  std::vector<fs::path> files;
  if (folder.empty()) return files;
  std::error_code error;
  for (fs::directory_iterator at(folder + "/tuning", error); !error && at != end(at);
       at.increment(error)) {
    if (at->path().extension() == ".txt") files.push_back(at->path());
  }
  std::ranges::sort(files);
  return files;
}

// A file is removed only once its copy is whole, and replaces only an older one.
void move_files(const std::string& from, const std::string& to) {
  for (const fs::path& source : files_below(from)) {
    const fs::path target = fs::path(to) / "tuning" / source.filename();
    const std::string text = read(source);
    std::error_code error;
    const bool supersedes =
        parse(text) && fs::last_write_time(source, error) > fs::last_write_time(target, error);
    if (text.empty() || (fs::exists(target, error) && !supersedes)) continue;
    if (replace_file(target, {std::as_bytes(std::span(text))})) fs::remove(source, error);
  }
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
  return kAll->emplace_back(device, user_data_folder(), settings().cache_dir);
}

Tuning::Tuning(const gpu::Capabilities& device, const std::string& folder,
               const std::string& cache_folder)
    : name_(device.name),
      driver_(device.driver),
      heading_(fmt::format("Keel tuning, version {}\n{}", kVersion, describe(device))) {
  const fs::path own_name = digest(describe(device)) + ".txt";
  if (!folder.empty()) {
    move_files(cache_folder, folder);
    path_ = fs::path(folder) / "tuning" / own_name;
  }
  // The file for exactly these limits comes first, and one that could not be moved comes last.
  const bool takes_other_limits = !settings().emulate_apple;
  for (const std::string& place : {folder, cache_folder}) {
    std::vector<fs::path> files = files_below(place);
    const auto is_own = [&](const fs::path& file) { return file.filename() == own_name; };
    std::ranges::stable_partition(files, is_own);
    for (const fs::path& file : files) {
      if (is_own(file) || (takes_other_limits && owner_of(read(file)) == owner_of(heading_))) {
        files_.push_back(file);
      }
    }
  }
  if (files_.empty()) return;
  path_ = files_.front();
  load();
}

void Tuning::load() {
  const std::string text = read(path_);
  if (auto values = parse(text); values && owner_of(text) == owner_of(heading_)) {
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
  if (path_.empty()) throw Error("keel: there is no folder for the tuning: set XDG_DATA_HOME");
  const std::scoped_lock lock(mutex_);
  if (values_.empty()) {
    std::vector<std::string> files = files_;
    files.push_back(path_);
    for (const std::string& file : files) {
      std::error_code error;
      fs::remove(file, error);
      if (error) throw Error("keel: cannot remove {}: {}", file, error.message());
    }
    return;
  }
  const std::string text = file_text(heading_, values_);
  if (!replace_file(path_, {std::as_bytes(std::span(text))})) {
    throw Error("keel: cannot write {}: set XDG_DATA_HOME to a folder that can be written", path_);
  }
}

}  // namespace keel::ops
