#include "runtime/launch.h"

#include <limits>
#include <utility>

#include "gpu/capabilities.h"
#include "runtime/reach.h"
#include "runtime/stream.h"
#include "runtime/tape/cost.h"
#include "runtime/tape/entry.h"
#include "runtime/tape/pattern.h"

namespace keel::runtime {
namespace {

// Above every reduction, norm and transform, and below all but the thinnest products.
constexpr double kCrowdedFlopsPerByte = 8;

Dispatch& dispatch_of(Entry& entry) { return get<Dispatch>(entry.work); }

// Maps count elements in 32 bits, and see a port as one dense run of them.
std::optional<Port> find_port(const Entry& entry, const View& view, Use use, int64_t lanes) {
  const int64_t count = view.numel();
  if (count > std::numeric_limits<int32_t>::max() || !is_dense(view)) return std::nullopt;
  for (size_t i = 0; i < entry.accesses.size(); ++i) {
    const Access& access = entry.accesses[i];
    if (access.use == use && access.block.id == view.data.block() &&
        access.offset == view.data.offset() && access.bytes == count * size_of(view.dtype)) {
      return Port{static_cast<uint8_t>(i), view.dtype, static_cast<uint8_t>(lanes), to_u32(count)};
    }
  }
  return std::nullopt;
}

}  // namespace

Launch::Launch(Stream& stream, std::shared_ptr<const codegen::Kernel> kernel)
    : stream_(&stream), entry_(std::make_unique<Entry>()) {
  dispatch_of(*entry_).kernel = std::move(kernel);
}

Launch::Launch(Launch&& other) noexcept = default;
Launch& Launch::operator=(Launch&& other) noexcept = default;
Launch::~Launch() = default;

Launch& Launch::reads(const View& view) { return bind(view, Use::Read); }
Launch& Launch::writes(const View& view) { return bind(view, Use::Write); }
Launch& Launch::updates(const View& view) { return bind(view, Use::Update); }

Launch& Launch::bind(const View& view, Use use) {
  const uint32_t argument = dispatch_of(*entry_).arguments.append_address();
  if (const int64_t extent = view.extent(); extent > 0) {
    check_reach(view);
    entry_->accesses.push_back(stream_->access(view.data, extent * size_of(view.dtype), use));
    entry_->accesses.back().argument = argument;
    if (use != Use::Read) entry_->accesses.back().pattern = pattern_of(view);
  }
  return *this;
}

Launch& Launch::append(const void* value, size_t size, size_t alignment) {
  dispatch_of(*entry_).arguments.append(value, size, alignment);
  return *this;
}

Launch& Launch::fuses_input(const View& view, int64_t lanes) {
  dispatch_of(*entry_).input = find_port(*entry_, view, Use::Read, lanes);
  return *this;
}

Launch& Launch::fuses_output(const View& view, int64_t lanes) {
  if (is_real(view.dtype))
    dispatch_of(*entry_).output = find_port(*entry_, view, Use::Write, lanes);
  return *this;
}

Launch& Launch::sweeps_rows() {
  Dispatch& dispatch = dispatch_of(*entry_);
  dispatch.sweeps_rows = dispatch.input && dispatch.output;
  return *this;
}

Launch& Launch::random_key(uint64_t seed, uint64_t offset) {
  Dispatch& dispatch = dispatch_of(*entry_);
  dispatch.random_argument = dispatch.arguments.append(&seed, sizeof(seed), alignof(uint64_t));
  return arg(offset);
}

Launch& Launch::i32(int64_t value) {
  if (!std::in_range<int32_t>(value)) {
    throw Unsupported("the value {} does not fit this kernel's 32-bit argument", value);
  }
  return arg(static_cast<int32_t>(value));
}

Launch& Launch::checks_indices(const char* op) {
  Dispatch& dispatch = dispatch_of(*entry_);
  dispatch.checked_op = op;
  dispatch.fault_argument = dispatch.arguments.append_address();
  return *this;
}

Launch& Launch::cost(double flops, std::optional<double> bytes) {
  flops_ = flops;
  bytes_ = bytes;
  return *this;
}

void Launch::dispatch(int64_t groups) {
  if (groups == 0) return;
  Dispatch& dispatch = dispatch_of(*entry_);
  dispatch.groups = to_u32(groups);
  const gpu::Capabilities& device = stream_->capabilities();
  double bound = 0;
  for (const Access& access : entry_->accesses) bound += static_cast<double>(access.bytes);
  const double bytes = bytes_.value_or(bound);

  // An iteration is taken to do at least one multiply-add, or to move at least one float.
  const double threads = static_cast<double>(groups) * dispatch.kernel->workgroup_size;
  if (device.max_loop_iterations != 0 &&
      std::max(flops_ / 2, bytes / 4) / threads > device.max_loop_iterations) {
    throw Error(
        "keel: kernel '{}' would loop more than the {} times after which {} silently stops. Update "
        "the driver.",
        dispatch.kernel->name, device.max_loop_iterations, device.driver);
  }
  dispatch.crowded = !device.software && flops_ > kCrowdedFlopsPerByte * bytes;
  entry_->seconds = estimate_seconds(device, flops_, bytes);
  stream_->record(std::move(*entry_));
}

}  // namespace keel::runtime
