#include "ops/reduce/walk.h"

#include <algorithm>
#include <limits>

#include "support/overrides.h"

namespace keel::ops {
namespace {

// No accumulator takes more steps, which bounds both the rounding error and a workgroup's work.
constexpr int64_t kLongestChain = 256;
// The words of the largest accumulator.
constexpr int64_t kPartialWords = 4;
// Loads that a thread has in flight.
constexpr int64_t kUnroll = 4;
// Steps that take about as long as merging their results, by shuffles or by a second kernel.
constexpr int64_t kLongRun = 16;
// Neighbouring threads read neighbouring packs. Fewer would not fill a cache line of fp32, and
// memory is fastest with the larger number.
constexpr int64_t kFewestNeighbours = 8;
constexpr int64_t kMostNeighbours = 32;

View dimensions(const View& layout, size_t first, size_t last) {
  View view = layout;
  view.sizes = Dims(layout.sizes.begin() + first, layout.sizes.begin() + last);
  view.strides = Dims(layout.strides.begin() + first, layout.strides.begin() + last);
  if (view.numel() == 0) return View::contiguous(view.data, view.dtype, {0});
  coalesce({&view, 1});
  return view;
}

// An outer and an inner dimension. One of size 1 has stride 0.
struct Pair {
  int64_t outer;
  int64_t inner;
  std::array<uint32_t, 2> strides;

  explicit Pair(const View& view)
      : outer(view.rank() == 2 ? view.sizes[0] : 1),
        inner(view.sizes.back()),
        strides{outer > 1 ? to_u32(view.strides[0]) : 0,
                inner > 1 ? to_u32(view.strides.back()) : 0} {}

  // Packs along a broadcast dimension would all hold the same element.
  int64_t sparseness() const {
    return strides[1] == 0 ? std::numeric_limits<int64_t>::max() : strides[1];
  }
};

bool has_whole_packs(const Pair& packed, const Pair& other) {
  return packed.strides[1] == 1 && packed.inner % 4 == 0 && packed.strides[0] % 4 == 0 &&
         other.strides[0] % 4 == 0 && other.strides[1] % 4 == 0;
}

// As many as leave at most an eighth of the threads without a slot. A small reduction is all
// latency, and so does better with more threads for each slot.
int64_t choose_neighbours(int64_t slots, int64_t steps) {
  constexpr int64_t kFewPacks = 64 * kKiB;
  int64_t neighbours = overridable(
      "reduce.neighbours", slots * steps <= kFewPacks ? kFewestNeighbours : kMostNeighbours);
  while (neighbours > kFewestNeighbours && 7 * round_up(slots, neighbours) > 8 * slots) {
    neighbours /= 2;
  }
  return std::min(next_power_of_two(slots), neighbours);
}

// About as many workgroups as the device runs at once.
int64_t resident_groups(const gpu::Capabilities& capabilities) {
  return std::max<int64_t>(capabilities.compute_units, 1) *
         overridable("reduce.groups_per_unit", 4);
}

}  // namespace

uint32_t type_code(const std::optional<View>& view) {
  if (!view) return 0;
  switch (view->dtype) {
    case DType::Bool:
      return 0;
    case DType::F16:
      return 16;
    case DType::BF16:
      return 17;
    case DType::F32:
      return 18;
    default:
      return size_of(view->dtype);
  }
}

int64_t reduction_workgroup_size(const gpu::Capabilities& capabilities) {
  return overridable("reduce.workgroup", capabilities.software ? 32 : 256);
}

bool ReductionWalk::fits(const View& layout, size_t kept_rank) {
  return dimensions(layout, 0, kept_rank).rank() <= 2 &&
         dimensions(layout, kept_rank, layout.rank()).rank() <= 2;
}

ReductionWalk::ReductionWalk(runtime::Stream& stream, const View& layout, size_t kept_rank)
    : stream_(&stream), workgroup_size_(reduction_workgroup_size(stream.capabilities())) {
  const View kept_view = dimensions(layout, 0, kept_rank);
  const View reduced_view = dimensions(layout, kept_rank, layout.rank());
  if (kept_view.rank() > 2 || reduced_view.rank() > 2) {
    throw Error("keel: a reduction was planned over too many dimensions");
  }
  results_ = kept_view.numel();
  elements_ = layout.numel();
  // Offsets and positions have 32 bits, and a thread looks past its last step.
  to_u32(layout.extent());
  to_u32(reduced_view.numel() + (kLongestChain * workgroup_size_));

  const Pair kept(kept_view);
  const Pair reduced(reduced_view);
  columns_ = kept.sparseness() < reduced.sparseness();
  whole_packs_ = columns_ ? has_whole_packs(kept, reduced) : has_whole_packs(reduced, kept);
  dense_rows_ = !columns_ && layout.is_contiguous();
  const int64_t inner_slots = columns_ ? ceil_div(kept.inner, 4) : kept.inner;
  const int64_t inner_steps = columns_ ? reduced.inner : ceil_div(reduced.inner, 4);
  geometry_.slots = to_u32(kept.outer * inner_slots);
  geometry_.inner_slots = Divisor(inner_slots);
  geometry_.steps = to_u32(reduced.outer * inner_steps);
  geometry_.inner_steps = Divisor(inner_steps);
  geometry_.kept_strides = kept.strides;
  geometry_.reduced_strides = reduced.strides;
  geometry_.pack_extent = to_u32(columns_ ? kept.inner : reduced.inner);
  if (results_ != 0) share_out();
}

int64_t ReductionWalk::choose_width() const {
  const int64_t slots = geometry_.slots;
  const int64_t steps = geometry_.steps;
  const int64_t threads = resident_groups(stream_->capabilities()) * workgroup_size_;
  int64_t width = std::min(next_power_of_two(ceil_div(steps, kUnroll)), workgroup_size_);
  // Wide rows leave few in flight, so that a sweep finds its row still in the cache.
  if (!columns_) return width;
  width = std::min(width, std::max<int64_t>(workgroup_size_ / choose_neighbours(slots, steps), 1));
  // Once the device is full, longer runs for each thread leave less to merge.
  while (width > 1 && slots * width >= 2 * threads && 2 * steps <= kLongRun * width) width /= 2;
  return width;
}

void ReductionWalk::share_out() {
  const int64_t width = choose_width();
  const int64_t tiles = ceil_div(geometry_.slots, workgroup_size_ / width);
  const int64_t chain = ceil_div(geometry_.steps, width);
  const int64_t wanted = resident_groups(stream_->capabilities()) / tiles;
  const int64_t useful = chain > kLongRun ? std::min(wanted, ceil_div(chain, kUnroll)) : 1;
  const int64_t parts = std::max({useful, ceil_div(chain, kLongestChain), int64_t{1}});
  const int64_t part_chain = round_up(std::max<int64_t>(ceil_div(chain, parts), 1), kUnroll);
  geometry_.width = width;
  geometry_.tiles = Divisor(tiles);
  geometry_.parts = std::max<int64_t>(ceil_div(chain, part_chain), 1);
  geometry_.part_steps = part_chain * width;
}

void ReductionWalk::launch(const codegen::Variant& variant, std::initializer_list<View> inputs,
                           const Bind& bind, const std::optional<Hooks>& hooks) const {
  if (results_ == 0) return;
  const DType dtype = inputs.begin()->dtype;
  const bool vector = whole_packs_ && std::ranges::all_of(inputs, [&](const View& input) {
                        return input.is_aligned(4 * size_of(dtype));
                      });
  // The order of the sums does not depend on this, and a CPU gains nothing from it.
  const int64_t unroll =
      overridable("reduce.unroll", stream_->capabilities().software ? 1 : kUnroll);
  const bool flat = !stream_->capabilities().software &&
                    geometry_.inner_steps.value == geometry_.steps &&
                    overridable("reduce.flat", 1) != 0;

  std::optional<runtime::Scratch> scratch;
  std::optional<View> partials;
  if (geometry_.parts > 1) {
    scratch = stream_->scratch(DType::I32, {results_, geometry_.parts, kPartialWords});
    partials = scratch->view();
  }
  runtime::Launch launch = stream_->launch(codegen::Variant(variant)
                                               .dtype("X", dtype)
                                               .define("MERGES_PARTS", 0)
                                               .define("COLUMNS", columns_)
                                               .define("VECTOR", vector)
                                               .define("FLAT", flat)
                                               .define("UNROLL", unroll));
  launch.writes(partials).arg(geometry_);
  if (hooks) launch.reads(*inputs.begin());
  bind(launch);
  if (hooks) {
    launch.fuses_input(*inputs.begin(), vector ? 4 : 1);
    if (!partials && hooks->output) launch.fuses_output(*hooks->output, 1);
    if (dense_rows_ && hooks->only_output) launch.sweeps_rows();
  }
  const auto elements = static_cast<double>(elements_ * std::ssize(inputs));
  launch.cost(4 * elements, elements * static_cast<double>(size_of(dtype)))
      .dispatch(int64_t{geometry_.tiles.value} * geometry_.parts);
  if (partials) merge_parts(variant, dtype, *partials, bind, hooks);
}

void ReductionWalk::merge_parts(codegen::Variant variant, DType dtype, const View& partials,
                                const Bind& bind, const std::optional<Hooks>& hooks) const {
  Geometry geometry = geometry_;
  geometry.slots = to_u32(results_);
  geometry.width = std::min(next_power_of_two(ceil_div(geometry.parts, kUnroll)), workgroup_size_);
  // It reads no element, so all types with one kind of accumulator share a variant.
  variant.dtype("X", is_real(dtype) ? DType::F32 : DType::I64)
      .define("MERGES_PARTS", 1)
      .define("COLUMNS", 0)
      .define("VECTOR", 0);
  runtime::Launch launch = stream_->launch(variant);
  launch.reads(partials).arg(geometry);
  if (hooks) launch.reads(std::nullopt);
  bind(launch);
  if (hooks && hooks->output) launch.fuses_output(*hooks->output, 1);
  const auto words = static_cast<double>(partials.numel());
  launch.cost(words, 4 * words).dispatch(ceil_div(results_, workgroup_size_ / geometry.width));
}

}  // namespace keel::ops
