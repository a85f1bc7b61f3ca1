#include "runtime/visible_devices.h"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "gpu/device.h"
#include "memory/pointer.h"
#include "support/errors.h"
#include "support/os/environment.h"
#include "support/text.h"

namespace keel::runtime {
namespace {

constexpr size_t kMaxDevices = size_t{1} << memory::Pointer::kDeviceBits;

std::atomic<bool> obeys_cuda = false;
std::atomic<const VisibleDevices*> settled = nullptr;

// As for CUDA, the list ends at the first item that is not the index or UUID of another device.
void narrow(VisibleDevices& visible, const std::string& cuda_list) {
  const size_t count = std::exchange(visible.list, {}).size();
  for (const std::string& item : comma_separated(cuda_list)) {
    const bool is_index = !item.empty() && item.size() <= 2 && is_digits(item);
    if (is_index ? std::stoul(item) >= count : !item.starts_with("gpu-")) break;
    Settings longer = visible.settings;
    longer.device += (longer.device.empty() ? "" : ",") + item;
    try {
      visible.list = gpu::list_devices(longer);
    } catch (const BadValue&) {
      break;
    }
    visible.settings = longer;
  }
  if (visible.list.empty()) {
    throw Error(
        "keel: CUDA_VISIBLE_DEVICES='{}' hides all {} device(s). Unset it, or choose with "
        "KEEL_DEVICE.",
        cuda_list, count);
  }
}

VisibleDevices survey(const std::optional<std::string>& cuda_list) {
  VisibleDevices visible{.settings = settings()};
  try {
    visible.list = gpu::list_devices(visible.settings);
    if (cuda_list) narrow(visible, *cuda_list);
    if (visible.list.size() > kMaxDevices) visible.list.resize(kMaxDevices);
  } catch (const BadValue&) {
    throw;
  } catch (const Error&) {
    visible.failure = std::current_exception();
  }
  return visible;
}

}  // namespace

void obey_cuda_visible_devices(bool obey) { obeys_cuda = obey; }

const VisibleDevices& visible_devices() {
  if (const VisibleDevices* const fixed = settled) return *fixed;
  // Never destroyed, as callers keep references. There is one for each value that was set.
  static auto* const kSurveys = new std::map<std::optional<std::string>, VisibleDevices>();
  static std::mutex mutex;
  const bool obeys = obeys_cuda && settings().device.empty();
  const auto cuda_list = obeys ? environment_variable("CUDA_VISIBLE_DEVICES") : std::nullopt;
  const std::scoped_lock lock(mutex);
  if (!kSurveys->contains(cuda_list)) kSurveys->emplace(cuda_list, survey(cuda_list));
  return kSurveys->at(cuda_list);
}

const VisibleDevices& settle_visible_devices() {
  const VisibleDevices& visible = visible_devices();
  if (visible.failure) return visible;
  const VisibleDevices* earlier = nullptr;
  return settled.compare_exchange_strong(earlier, &visible) ? visible : *earlier;
}

}  // namespace keel::runtime
