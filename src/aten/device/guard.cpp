// Devices, streams and events. A device has one in-order queue, so a stream is only a name for it.
#include "aten/device/guard.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <atomic>
#include <memory>

#include "aten/common/errors.h"
#include "runtime/background.h"
#include "runtime/devices.h"

namespace keel::aten {
namespace {

thread_local c10::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, kMaxDevices> current_streams{};

struct Event {
  c10::DeviceIndex device;
  std::shared_ptr<const runtime::Mark> mark;
};

c10::Stream make_stream(c10::Device device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, {c10::kPrivateUse1, resolve_device(device.index())}, id);
}

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return c10::kPrivateUse1; }
  c10::Device getDevice() const override { return {c10::kPrivateUse1, current_device}; }

  void setDevice(c10::Device device) const override {
    if (device.index() < 0 || device.index() == current_device) return;
    const uint32_t count = translated(runtime::device_count);
    // Without any device, first use says why.
    TORCH_CHECK(device.index() == 0 || static_cast<uint32_t>(device.index()) < count,
                "keel: invalid device ordinal: there is no ", device, ", as device_count() is ",
                count);
    current_device = device.index();
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.index() >= 0) current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }

  c10::DeviceIndex deviceCount() const noexcept override {
    try {
      return static_cast<c10::DeviceIndex>(runtime::device_count());
    } catch (const Error&) {
      return 0;  // a bad setting, which first use reports
    }
  }
  c10::DeviceCapability getDeviceCapability(c10::Device /*device*/) const override {
    c10::DeviceCapability capability;
    capability.capability_data.capability_bits = 0;
    for (const auto type : {c10::kBool, c10::kByte, c10::kChar, c10::kShort, c10::kInt, c10::kLong,
                            c10::kHalf, c10::kBFloat16, c10::kFloat}) {
      capability.capability_data.capability_bits |= uint64_t{1} << static_cast<unsigned>(type);
    }
    return capability;
  }
  void synchronizeDevice(c10::DeviceIndex index) const override { synchronize(index); }

  c10::Stream getStream(c10::Device device) const override {
    return make_stream(device, current_streams[resolve_device(device.index())]);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return make_stream(device, 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<c10::StreamId> last = 0;
    return make_stream(device, ++last);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream previous = getStream(stream.device());
    current_streams[previous.device_index()] = stream.id();
    return previous;
  }
  // A mark made now would never be reached at once, and a loop that polls would not end.
  bool queryStream(const c10::Stream& stream) const override {
    synchronizeStream(stream);
    return true;
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    synchronize(stream.device_index());
  }
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 12
  bool isStreamCapturing(const c10::Stream& /*stream*/) const override { return false; }
#endif

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index,
              c10::EventFlag flag) const override {
    TORCH_CHECK(index == -1 || index == stream.device_index(), "Event device index ", +index,
                " does not match recording stream's device index ", +stream.device_index(), ".");
    auto mark = translated([&] {
      runtime::Stream& tape = stream_at(stream.device_index());
      return flag == c10::EventFlag::BACKEND_DEFAULT ? tape.mark() : runtime::untimed_mark(tape);
    });
    destroyEvent(*event, index);
    *event = new Event{.device = stream.device_index(), .mark = std::move(mark)};
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr && static_cast<Event*>(event)->device != stream.device_index()) {
      synchronizeEvent(event);
    }
  }
  bool queryEvent(void* event) const override {
    if (event == nullptr) return true;
    const Event& recorded = *static_cast<Event*>(event);
    return translated([&] { return stream_at(recorded.device).reached(*recorded.mark); });
  }
  void synchronizeEvent(void* event) const override {
    if (event == nullptr) return;
    const Event recorded = *static_cast<Event*>(event);
    translated([&] { stream_at(recorded.device).wait(*recorded.mark); });
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr,
                "Both events must be recorded before calculating elapsed time.");
    const auto milliseconds = [this](void* event) {
      synchronizeEvent(event);
      return 1e3 * static_cast<Event*>(event)->mark->gpu_seconds;
    };
    return milliseconds(end) - milliseconds(start);
  }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard)

}  // namespace

c10::DeviceIndex resolve_device(c10::DeviceIndex index) {
  TORCH_CHECK(index < kMaxDevices, "keel: invalid device ordinal: there is no keel:", +index);
  return index < 0 ? current_device : index;
}

runtime::Stream& stream_at(c10::DeviceIndex index) {
  return runtime::stream(static_cast<uint8_t>(resolve_device(index)));
}

runtime::Stream* open_stream_at(c10::DeviceIndex index) {
  return runtime::open_stream(static_cast<uint8_t>(resolve_device(index)));
}

void synchronize(c10::DeviceIndex index) {
  if (runtime::Stream* stream = open_stream_at(index)) translated([&] { stream->synchronize(); });
  if (has_warnings()) emit_warnings();
}

}  // namespace keel::aten
