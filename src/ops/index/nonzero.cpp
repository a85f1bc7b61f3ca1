#include "ops/index/nonzero.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/index/walk.h"

namespace keel::ops {
namespace {

constexpr int64_t kItems = 8;
constexpr int64_t kTile = kItems * Walk::kThreads;
// The host and every workgroup add up the counts for themselves, which saves a scan.
constexpr int64_t kMostGroups = 4096;

int64_t span_for(int64_t count) {
  return round_up(std::max<int64_t>(ceil_div(count, kMostGroups), 1), kTile);
}

// The bits that make an element non-zero: all but a float's sign.
uint64_t significant_bits(DType dtype) {
  const bool floating = is_real(dtype) || dtype == DType::F64;
  return floating ? ~(uint64_t{1} << ((8 * size_of(dtype)) - 1)) : ~uint64_t{0};
}

}  // namespace

Nonzeros::Nonzeros(runtime::Stream& stream, const View& input)
    : stream_(&stream),
      input_(input),
      span_(span_for(input.numel())),
      counts_(stream.scratch(DType::I32, {ceil_div(input.numel(), span_)})) {
  launch(Walk(input.sizes, {&input.strides}).merge(), std::nullopt);
}

int64_t Nonzeros::count() const {
  std::vector<uint32_t> counts(counts_.view().numel());
  if (counts.empty()) return 0;
  stream_->download(counts.data(), counts_.view().data, std::ssize(counts) * size_of(DType::I32));
  return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

void Nonzeros::write_coordinates(const View& output) const {
  launch(Walk(input_.sizes, {&input_.strides}), output);
}

void Nonzeros::write_offsets(const View& output, const Dims& strides) const {
  launch(Walk(input_.sizes, {&input_.strides, &strides}).merge(), output);
}

void Nonzeros::launch(const Walk& walk, const std::optional<View>& output) const {
  if (walk.count() == 0 || (output && output->numel() == 0)) return;
  const bool coordinates = output && output->rank() == 2;
  runtime::Launch launch = stream_->launch(walk.variant("ops/index/nonzero.comp")
                                               .define("ITEMS", kItems)
                                               .define("LIST", output.has_value()));
  launch.reads(input_);
  if (output) {
    check_reach(*output);
    launch.reads(counts_.view());
  } else {
    launch.writes(counts_.view());
  }
  launch.updates(output).arg(significant_bits(input_.dtype)).u32(size_of(input_.dtype));
  launch.u32(walk.count()).u32(span_).u32(output ? output->sizes[0] : 0).u32(coordinates);
  launch.u32(coordinates ? output->strides[0] : 0).u32(coordinates ? output->strides[1] : 0);
  walk.append_to(launch).cost(8 * walk.count()).dispatch(counts_.view().numel());
}

}  // namespace keel::ops
