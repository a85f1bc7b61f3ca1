// DistributedDataParallel times its phases for its log, and warns of a device without a timer.
// The host's clock serves, since each exchange of gradients waits for the device.
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

namespace c10d {
namespace {

class KeelTimer final : public Timer {
 public:
  explicit KeelTimer(c10::Device /*device*/) {}

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    const std::optional<int64_t> from = getTimestamp(start);
    const std::optional<int64_t> to = getTimestamp(end);
    if (!from || !to || *to < *from) return std::nullopt;
    return *to - *from;
  }
};

C10_REGISTER_TYPED_CLASS(TimerRegistry, c10::kPrivateUse1, KeelTimer)

}  // namespace
}  // namespace c10d
