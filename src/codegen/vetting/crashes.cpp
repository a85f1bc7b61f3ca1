#include "codegen/vetting/crashes.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "codegen/shaders.h"
#include "codegen/spirv.h"
#include "support/errors.h"
#include "support/log.h"
#include "support/os/crash_note.h"

namespace keel::codegen {
namespace {

namespace fs = std::filesystem;
using gpu::Feature;

// A note is a file with one of these extensions. It holds the bits of the features to hide, and the
// kernel's name.
constexpr const char* kOptimised = ".crash";
constexpr const char* kUnoptimised = ".unoptimised-crash";

uint64_t hash_of_shaders() {
  static const uint64_t kHash = [] {
    uint64_t hash = 0;
    for (const ShaderFile& file : shader_files()) {
      hash = XXH3_64bits_withSeed(file.text, std::strlen(file.text), hash);
    }
    return hash;
  }();
  return kHash;
}

// Without matrices a kernel is another kernel altogether, so it may keep the lesser features.
gpu::Features suspects(std::span<const uint32_t> spirv) {
  const KernelFacts facts = inspect(spirv);
  const auto uses = [&](uint32_t first, uint32_t last) {
    return std::ranges::any_of(facts.capabilities,
                               [&](uint32_t used) { return used >= first && used <= last; });
  };
  gpu::Features features;
  if (uses(capability::kFirstMatrixOperation, capability::kLastMatrixOperation)) {
    features.add(Feature::MatrixOperations);
  } else if (uses(capability::kMatrices, capability::kMatrices)) {
    features.add(Feature::Matrices);
  } else {
    // Every kernel reads its subgroup's number. Only operations count.
    if (uses(capability::kSubgroups + 1, capability::kLastSubgroupOperation)) {
      features.add(Feature::Subgroups);
    }
    if (uses(capability::kFloat16, capability::kFloat16)) features.add(Feature::Halves);
  }
  return features;
}

std::string remedy_for(gpu::Features hidden, bool optimised) {
  if (hidden.bits() != 0) return "takes plain kernels, without " + hidden.names();
  return optimised ? "compiles it without optimisation" : "does not use it";
}

}  // namespace

Crashes::Crashes(const gpu::Device& device, const DiskCache& cache)
    : driver_(device.capabilities().driver) {
  if (cache.root().empty()) return;
  const std::string identity = device.identity();
  folder_ = fmt::format("{}/crashes/{:016x}", cache.root(),
                        XXH3_64bits_withSeed(identity.data(), identity.size(), hash_of_shaders()));
}

gpu::Features Crashes::recall() const {
  gpu::Features hidden;
  std::map<std::string, std::string> remedies;  // by kernel
  std::error_code error;
  for (fs::directory_iterator note(folder_, error); !error && note != fs::directory_iterator();
       note.increment(error)) {
    const bool optimised = note->path().extension() == kOptimised;
    std::ifstream file(note->path());
    uint32_t bits = 0;
    std::string kernel;
    if (!std::getline(file >> bits >> std::ws, kernel)) continue;
    hidden.add(gpu::Features(bits));
    if (!optimised || !remedies.contains(kernel)) {
      remedies[kernel] = remedy_for(gpu::Features(bits), optimised);
    }
  }
  for (const auto& [kernel, remedy] : remedies) {
    warn(fmt::format(
        "keel: in an earlier run {} crashed while compiling the kernel '{}', so Keel {}. Please "
        "report this with the output of `keel doctor --full`. To try again, update the driver or "
        "delete {}.",
        driver_, kernel, remedy, folder_));
  }
  return hidden;
}

void Crashes::guard(const std::string& kernel_name, std::span<const uint32_t> spirv,
                    const std::function<void(bool optimise)>& create) const {
  const auto path_of = [&, hash = XXH3_64bits(spirv.data(), spirv.size_bytes())](const char* kind) {
    return folder_.empty() ? "" : fmt::format("{}/{:016x}{}", folder_, hash, kind);
  };
  std::error_code ignored;
  const bool optimise = !fs::exists(path_of(kOptimised), ignored);
  if (!optimise && fs::exists(path_of(kUnoptimised), ignored)) {
    throw Error(
        "keel: {} crashes while compiling the kernel '{}', even without optimisation. Update the "
        "driver, or delete {} to try again.",
        driver_, kernel_name, folder_);
  }
  const gpu::Features features = suspects(spirv);
  const std::string outlook = folder_.empty()
                                  ? "Set KEEL_CACHE_DIR, so that Keel can remember to avoid it"
                                  : "On the next run Keel " + remedy_for(features, optimise);
  const CrashNote note(path_of(optimise ? kOptimised : kUnoptimised),
                       fmt::format("{} {}\n", features.bits(), kernel_name),
                       fmt::format("keel: {} crashed while compiling the kernel '{}'. {}.\n",
                                   driver_, kernel_name, outlook));
  create(optimise);
}

}  // namespace keel::codegen
