#include "runtime/launch.h"

#include <atomic>
#include <limits>
#include <utility>

#include "runtime/cost.h"
#include "runtime/stream.h"

namespace keel::runtime {

Launch::Launch(Stream& stream, std::shared_ptr<const codegen::Kernel> kernel)
    : stream_(&stream), dispatch_{.kernel = std::move(kernel)} {
  accesses_.reserve(4);
}

Launch& Launch::bind(const View& view, Use use) {
  const uint32_t argument = dispatch_.arguments.append_address();
  if (const int64_t extent = view.extent(); extent > 0) {
    accesses_.push_back(stream_->access(view.data, extent * size_of(view.dtype), use));
    accesses_.back().argument = argument;
  }
  return *this;
}

Launch& Launch::i32(int64_t value) {
  if (!std::in_range<int32_t>(value)) {
    throw Unsupported("the value {} does not fit this kernel's 32-bit argument", value);
  }
  return arg(static_cast<int32_t>(value));
}

Launch& Launch::checks_indices(const char* op) {
  static std::atomic<uint64_t> checks = 0;
  dispatch_.checked_op = op;
  dispatch_.fault_argument = dispatch_.arguments.append_address();
  dispatch_.check_number = ++checks;
  return *this;
}

Launch& Launch::cost(double flops, std::optional<double> bytes) {
  flops_ = flops;
  bytes_ = bytes;
  return *this;
}

void Launch::dispatch(int64_t groups) {
  if (groups == 0) return;
  dispatch_.groups = to_u32(groups);
  const gpu::Capabilities& device = stream_->capabilities();
  double bound = 0;
  for (const Access& access : accesses_) bound += static_cast<double>(access.bytes);
  const double bytes = bytes_.value_or(bound);

  // An iteration is taken to do at least one multiply-add, or to move at least one float.
  const double threads = static_cast<double>(groups) * dispatch_.kernel->workgroup_size;
  if (device.max_loop_iterations != 0 &&
      std::max(flops_ / 2, bytes / 4) / threads > device.max_loop_iterations) {
    throw Error(
        "keel: kernel '{}' would loop more than the {} times after which {} silently stops. Update "
        "the driver.",
        dispatch_.kernel->name, device.max_loop_iterations, device.driver);
  }
  stream_->record({.work = std::move(dispatch_),
                   .accesses = std::move(accesses_),
                   .seconds = estimate_seconds(device, flops_, bytes)});
}

}  // namespace keel::runtime
