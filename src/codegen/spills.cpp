#include "codegen/spills.h"

#include <mutex>

namespace keel::codegen {
namespace {

constexpr size_t kMostNamed = 100;  // more would not be read in a report

struct Record {
  std::mutex mutex;
  std::map<std::string, Spills> by_device;
};

// Never destroyed: threads may still compile while the process exits.
Record& record() {
  static auto* const kRecord = new Record;
  return *kRecord;
}

}  // namespace

void note_statistics(const gpu::Capabilities& device, const std::string& kernel,
                     const gpu::Pipeline& pipeline) {
  const std::optional<gpu::KernelStatistics> statistics = pipeline.statistics();
  if (!statistics) return;
  const std::scoped_lock lock(record().mutex);
  Spills& spills = record().by_device[device.name];
  ++spills.kernels;
  if (statistics->spilled_bytes > 0 && spills.spilling.size() < kMostNamed) {
    spills.spilling[kernel] = *statistics;
  }
}

Spills spills_on(const gpu::Capabilities& device) {
  const std::scoped_lock lock(record().mutex);
  return record().by_device[device.name];
}

}  // namespace keel::codegen
