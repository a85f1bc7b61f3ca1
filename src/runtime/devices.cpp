#include "runtime/devices.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "gpu/device.h"
#include "runtime/visible_devices.h"
#include "support/errors.h"
#include "support/log.h"
#include "support/os/process.h"
#include "support/settings.h"

namespace keel::runtime {
namespace {

constexpr uint32_t kMaxDevices = 1U << memory::Pointer::kDeviceBits;

// Streams are closed but never destroyed: tensors may outlive every static object.
std::array<std::atomic<Stream*>, kMaxDevices> streams{};
std::mutex opening;
std::atomic<bool> forked = false;
std::atomic<bool> closed = false;

// A driver's exit handlers may wait for its threads, which a forked child does not have.
void enter_forked_child() {
  forked = true;
  skip_earlier_exit_handlers();
}

const VisibleDevices& survey() {
  static std::once_flag before_loading_the_driver;
  std::call_once(before_loading_the_driver, [] { on_fork({.in_child = enter_forked_child}); });
  return visible_devices();
}

Stream& open(uint32_t device) {
  if (forked) {
    throw Error(
        "keel: the device cannot be used in a forked child process. Keep tensors on the CPU in "
        "DataLoader workers, or use multiprocessing's 'spawn' start method.");
  }
  device_list();
  const VisibleDevices& visible = settle_visible_devices();
  const std::vector<gpu::Capabilities>& devices = visible.list;
  if (device >= devices.size()) {
    throw Error("keel: invalid device ordinal: keel:{} was asked for, but there are {} device(s)",
                device, devices.size());
  }
  const std::scoped_lock lock(opening);
  if (Stream* other_threads = streams.at(device)) return *other_threads;
  if (closed) throw Error("keel: the device has been closed, as the process is exiting");
  auto* opened = new Stream(device, visible.settings);
  streams.at(device) = opened;
  // Registered after the driver's own handlers, this runs before them.
  std::atexit([] { shut_down(); });
  if (devices[device].on_cpu && settings().device.empty()) {
    warn(fmt::format("keel: no GPU was found, so Keel runs on {}, a slow Vulkan driver for the CPU",
                     devices[device].name));
  }
  return *opened;
}

}  // namespace

uint32_t device_count() { return survey().list.size(); }

const std::vector<gpu::Capabilities>& device_list() {
  const VisibleDevices& visible = survey();
  if (visible.failure) std::rethrow_exception(visible.failure);
  return visible.list;
}

Stream& stream(uint32_t device) {
  Stream* const opened = open_stream(device);
  return opened != nullptr ? *opened : open(device);
}

Stream* open_stream(uint32_t device) noexcept {
  return forked || device >= kMaxDevices ? nullptr : streams[device].load();
}

void release(memory::Pointer pointer) noexcept {
  if (Stream* const owner = open_stream(pointer.device())) owner->release(pointer);
}

bool in_bad_fork() noexcept { return forked; }

void shut_down() noexcept {
  closed = true;
  for (uint32_t device = 0; device < kMaxDevices; ++device) {
    if (Stream* const opened = open_stream(device)) opened->close();
  }
}

}  // namespace keel::runtime
