// What PyTorch asks of its accelerator outside any operator.
#include <ATen/Context.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "aten/device/allocator.h"
#include "aten/device/generator.h"
#include "aten/device/guard.h"
#include "aten/device/pinned_memory.h"

namespace keel::aten {
namespace {

c10::impl::VirtualGuardImpl guard() { return {c10::kPrivateUse1}; }

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return deviceCount() > 0; }
  bool hasPrimaryContext(c10::DeviceIndex index) const override {
    return open_stream_at(index) != nullptr;
  }

  c10::DeviceIndex deviceCount() const override { return guard().deviceCount(); }
  c10::DeviceIndex getCurrentDevice() const override { return resolve_device(-1); }
  void setCurrentDevice(c10::DeviceIndex index) const override { exchangeDevice(index); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return guard().exchangeDevice({c10::kPrivateUse1, index}).index();
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(index);
  }

  at::Device getDeviceFromPtr(void* data) const override {
    const uint32_t index = memory::Pointer::from_raw(data).device();
    return {c10::kPrivateUse1, static_cast<c10::DeviceIndex>(index)};
  }
  // Where CUDA works, PyTorch serves pin_memory=True from CUDA, whatever the accelerator is.
  bool isPinnedPtr(const void* data) const override {
    return is_pinned(data) || at::globalContext().isPinnedPtr(data, at::kCUDA);
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

[[maybe_unused]] const bool kRegistered = [] {
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  // This opens nothing, and until it is done PyTorch does not ask whether memory is pinned.
  at::globalContext().lazyInitDevice(c10::kPrivateUse1);
  return true;
}();

}  // namespace
}  // namespace keel::aten
