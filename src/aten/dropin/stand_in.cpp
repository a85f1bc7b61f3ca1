#include "aten/dropin/stand_in.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>
#include <span>
#include <utility>

#include "aten/device/overriding.h"

namespace keel::aten {
namespace {

void allocate_on_keel(const c10::OperatorHandle& op, c10::Stack* stack) {
  for (c10::IValue& argument : std::span(*stack).last(op.schema().arguments().size())) {
    if (argument.isDevice()) argument = at::Device(at::kPrivateUse1, argument.toDevice().index());
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), stack);
}

// Every factory, and every copy to another device, begins with one of two allocations. Once that
// has given a Keel tensor, the rest follows it.
class StandIn {
 public:
  explicit StandIn(c10::DeviceType type)
      : type_(type),
        guard_(guard_of(type).exchange(guard_of(at::kPrivateUse1))),
        host_allocator_(at::getHostAllocator(type)),
        kernels_(torch::Library::IMPL, "aten",
                 c10::computeDispatchKey(std::nullopt, at::kStrided, type), __FILE__, __LINE__) {
    const Overriding overriding;
    for (const char* name : {"empty.memory_format", "empty_strided"}) {
      kernels_.impl(name, torch::CppFunction::makeFromBoxedFunction<&allocate_on_keel>());
    }
    // Where CUDA works, PyTorch pins with it, and would take device memory for a CUDA context.
    at::setHostAllocator(type, at::getHostAllocator(at::kPrivateUse1), kPriority);
  }
  ~StandIn() {
    guard_of(type_) = guard_;
    at::setHostAllocator(type_, host_allocator_, kPriority);
  }
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

 private:
  using Guard = const c10::impl::DeviceGuardImplInterface*;
  static constexpr uint8_t kPriority = 1;

  static std::atomic<Guard>& guard_of(c10::DeviceType type) {
    return c10::impl::device_guard_impl_registry[static_cast<size_t>(type)];
  }

  c10::DeviceType type_;
  Guard guard_;
  at::HostAllocator* host_allocator_;
  torch::Library kernels_;
};

struct StandIns {
  StandIn cuda{at::kCUDA};
  StandIn mps{at::kMPS};
};

}  // namespace

void stand_in_for_other_devices(bool on) {
  static StandIns* installed = nullptr;  // not undone at exit, when the dispatcher may be gone
  if (on == (installed != nullptr)) return;
  delete std::exchange(installed, on ? new StandIns : nullptr);
}

}  // namespace keel::aten
