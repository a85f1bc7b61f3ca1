// What `keel tune` found for a device. It is read once, so a run keeps its kernels to the end.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpu/capabilities.h"

namespace keel::ops {

// Every method may be called from any thread.
class Tuning {
 public:
  // By parameter, whose name includes the size bucket. 0 stands for the built-in choice.
  using Values = std::map<std::string, int64_t>;
  using Options = std::map<std::string, std::vector<int64_t>>;
  static constexpr size_t kMostValues = 1024;

  // That of the user's data folder. Devices of one model and driver share it.
  static Tuning& of(const gpu::Capabilities& device);

  // Reads the device's file below `folder`. One that is damaged is ignored, with a warning. The
  // files that Keel 0.1.0 kept below `cache_folder` are first moved there.
  Tuning(const gpu::Capabilities& device, const std::string& folder,
         const std::string& cache_folder = "");

  // Whether choose() has anything to do. If not, a planner need not work out its arguments.
  bool in_use() const { return in_use_; }
  // The parameter's value if that is one of `options`, each of which must be safe to run.
  std::optional<int64_t> choose(const std::string& name, std::span<const int64_t> options);

  Values values() const;
  // For this process alone, until save().
  void use(Values values);
  // In between, choose() notes what it is asked.
  void start_listening();
  Options stop_listening();

  // Empty if there is no folder for it.
  const std::string& path() const { return path_; }
  // Replaces the file in one step, or with no values removes the device's. Throws if it cannot.
  void save() const;

 private:
  void load();

  std::string name_;
  std::string driver_;
  std::string heading_;  // the file's first lines: the version and the device
  std::string path_;
  std::vector<std::string> files_;  // all that were found for the device
  mutable std::mutex mutex_;
  Values values_;
  std::optional<Options> heard_;
  std::atomic<bool> in_use_ = false;
};

}  // namespace keel::ops
