#include "ops/index/gather_scatter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "gpu/capabilities.h"
#include "ops/index/walk.h"
#include "ops/sort/sort.h"
#include "runtime/reach.h"
#include "support/overrides.h"

namespace keel::ops {
namespace {

using runtime::Launch;
using runtime::Scratch;
using runtime::Stream;

constexpr int64_t kNowhere = 0xffffffff;
constexpr int64_t kWidestMove = 16;
constexpr int64_t kChunkBits = 5;
constexpr int64_t kLongestWalk = 256;           // items that one thread may have to combine in turn
constexpr int64_t kManyLanes = 128;             // from here on a thread takes four
constexpr int64_t kFewestVectorLanes = 32;      // or from here on, if one load can fetch them
constexpr int64_t kLongestWindow = 16;          // of positions in which a thread looks for runs
constexpr int64_t kThreadsPerUnit = 16 * kKiB;  // so many that uneven runs even out

// A smaller gather stays in the cache for what follows it, and is not worth a kernel of its own.
constexpr int64_t kLeastCarried = 256 * kKiB;

// A dimension of a selection is a lane if no index changes along it, like an embedding's features.
// The others make up its positions. Two positions pick the same elements or none in common.
bool is_lane(const Selection& selection, size_t dim) {
  const auto constant = [&](const Index& index) { return index.values.strides[dim] == 0; };
  return selection.strides[dim] != 0 && std::ranges::all_of(selection.indices, constant);
}

Dims sizes_where(const Selection& selection, bool lane) {
  Dims sizes = selection.sizes;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (is_lane(selection, dim) != lane) sizes[dim] = 1;
  }
  return sizes;
}
Dims position_sizes(const Selection& selection) { return sizes_where(selection, false); }
Dims lane_sizes(const Selection& selection) { return sizes_where(selection, true); }

// For each picked offset, the last position that picks it: see claims.glsl.
struct Claims {
  std::optional<Scratch> cells;
  int64_t hash_mask = 0;

  std::optional<View> view() const { return cells ? std::optional(cells->view()) : std::nullopt; }
};

Claims empty_claims(Stream& stream, const Selection& selection) {
  const int64_t slots = next_power_of_two(2 * Walk(position_sizes(selection), {}).count());
  const int64_t extent = selection.table.extent();
  const bool hashed = extent > 2 * slots;
  Claims claims{.cells = stream.scratch(DType::I32, {hashed ? 2 * slots : extent + 1}),
                .hash_mask = hashed ? slots - 1 : 0};
  stream.fill_integer(claims.cells->view(), 0);
  return claims;
}

// Kernels take two indices at a time: the selection's last two.
class IndexPair {
 public:
  explicit IndexPair(const Selection& selection)
      : selection_(&selection),
        indices_(std::span(selection.indices).last(std::min<size_t>(selection.indices.size(), 2))) {
    check_reach(selection.table);
  }

  size_t size() const { return indices_.size(); }

  Walk walk(const Dims& sizes, const View& values) const {
    return {sizes, {&values.strides, &selection_->strides, strides(0), strides(1)}};
  }

  // A number that divides every offset that the pair gives.
  int64_t granule() const {
    int64_t granule = 0;
    for (const Index& index : indices_) granule = std::gcd(granule, index.stride);
    return granule;
  }

  // Appends a GLSL `IndexPair`.
  void append_to(Launch& launch) const {
    launch.checks_indices(selection_->op);
    for (const Index& index : indices_) {
      launch.reads(index.values).u32(index.size).u32(index.stride);
      launch.u32(size_of(index.values.dtype)).u32(static_cast<int64_t>(index.kind));
    }
    for (size_t absent = size(); absent < 2; ++absent) launch.i64(0).i64(0).i64(0);
  }

 private:
  const Dims* strides(size_t i) const { return i < size() ? &indices_[i].values.strides : nullptr; }

  const Selection* selection_;
  std::span<const Index> indices_;
};

// Replaces the last two indices by the offset of each position, which lives in the result.
Scratch locate(Stream& stream, Selection& selection, const Claims& claims = {}) {
  const Dims sizes = position_sizes(selection);
  Scratch offsets = stream.scratch(DType::U32, sizes);
  const IndexPair pair(selection);
  Walk walk = pair.walk(sizes, offsets.view());
  walk.merge();
  Launch launch = stream.launch(walk.variant("ops/index/locate.comp"));
  launch.writes(offsets.view()).updates(claims.view());
  pair.append_to(launch);
  launch.u32(claims.hash_mask).u32(selection.ignored.value_or(kNowhere)).u32(walk.count());
  walk.append_to(launch).cost(walk.count()).dispatch(walk.groups());

  Index located{.values = offsets.view().expand(selection.sizes),
                .kind = IndexKind::Offsets,
                .stride = pair.granule()};
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] == 1) {
      located.values.strides[dim] = 0;
    } else {
      located.stride = std::gcd(located.stride, std::exchange(selection.strides[dim], 0));
    }
  }
  selection.indices.resize(selection.indices.size() - pair.size());
  selection.indices.push_back(located);
  return offsets;
}

// Leaves at most two indices, one of which may live in the result.
std::optional<Scratch> fold_indices(Stream& stream, Selection& selection) {
  std::optional<Scratch> folded;
  while (selection.indices.size() > 2) folded = locate(stream, selection);
  return folded;
}

// Lets each thread move several neighbours where all are aligned, and returns how many.
int64_t widen(Walk& walk, const View& values, const View& table, int64_t granule) {
  auto& axes = walk.axes();
  if (axes.empty() || axes[0].strides != std::array<int64_t, 4>{1, 1, 0, 0}) return 1;
  const int64_t bytes = size_of(table.dtype);
  int64_t all = granule | axes[0].size | (values.data.offset() / bytes) |
                (table.data.offset() / bytes) | (kWidestMove / bytes);
  for (size_t i = 1; i < axes.size(); ++i) all |= axes[i].strides[0] | axes[i].strides[1];
  const int64_t width = all & -all;
  axes[0] = {.size = axes[0].size / width, .strides = {width, width, 0, 0}};
  return width;
}

enum class Direction : uint8_t { FromTable, ToTable };

void move(Stream& stream, const Selection& selection, const View& values, Direction direction,
          const Claims& claims = {}) {
  const bool to_table = direction == Direction::ToTable;
  const IndexPair pair(selection);
  Walk walk = pair.walk(selection.sizes, values);
  to_table ? walk.merge() : walk.merge_in_memory_order();
  const int64_t bytes = size_of(values.dtype);
  const int64_t width = widen(walk, values, selection.table, pair.granule());
  // The port is fp32 whatever the words are, since only a chain that reads them so will fit it.
  // Half precision has none: a chain would change the bits of a NaN, which a gather keeps.
  const bool carries = !to_table && bytes == 4 && width != 2 &&
                       values.numel() >= overridable("gather.least_carried", kLeastCarried);
  Launch launch = stream.launch(walk.variant("ops/index/move.comp")
                                    .define("TO_TABLE", to_table)
                                    .define("PORT_LANES", carries ? width : 0));
  if (to_table) {
    launch.reads(values).updates(selection.table);
  } else {
    launch.writes(values).reads(selection.table);
    if (carries)
      launch.fuses_output({values.data, DType::F32, values.sizes, values.strides}, width);
  }
  launch.reads(claims.view());
  pair.append_to(launch);
  launch.u32(claims.hash_mask).u32(bytes).u32(bytes * width).u32(walk.count());
  walk.append_to(launch).cost(walk.count(), 2 * bytes * selection.numel()).dispatch(walk.groups());
}

// Whether two different values could go to one element.
bool may_conflict(const Selection& selection, const View& values) {
  if (selection.distinct) return false;
  for (size_t dim = 0; dim < values.rank(); ++dim) {
    if (selection.strides[dim] == 0 && values.sizes[dim] > 1 && values.strides[dim] != 0) {
      return true;
    }
  }
  return false;
}

// Gives `values` a single stride from each position to the next, by a copy if need be.
std::optional<Scratch> line_up_positions(Stream& stream, const Selection& selection, View& values) {
  const Dims positions = position_sizes(selection);
  if (Walk(positions, {&values.strides}).merge().axes().size() <= 1) return std::nullopt;
  Scratch copy = stream.scratch(values.dtype, values.sizes);
  View lined_up = copy.view();
  int64_t stride = 1;
  for (const bool lane : {true, false}) {
    for (size_t dim = values.rank(); dim-- > 0;) {
      if (is_lane(selection, dim) != lane) continue;
      lined_up.strides[dim] = std::exchange(stride, stride * values.sizes[dim]);
    }
  }
  stream.copy(lined_up, values);
  values = lined_up;
  return copy;
}

// Only positions within one batch of this many neighbours can pick the same element, because
// leading dimensions that step through the table keep theirs apart.
int64_t batch_length(const Selection& selection) {
  if (selection.distinct) return 1;
  const Dims sizes = position_sizes(selection);
  int64_t length = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (length > 1 || selection.strides[dim] == 0) length *= sizes[dim];
  }
  return length;
}

// The offsets of the positions as [batch, position], with equal ones together, and where in its
// batch each came from.
struct Runs {
  View offsets;
  std::optional<View> order;
};

bool has_aligned_quads(Walk& lanes, const Selection& selection, const View& values,
                       int64_t position_stride) {
  const auto& axes = lanes.axes();
  const int64_t bytes = 4 * size_of(values.dtype);
  return is_real(values.dtype) && axes.size() == 1 &&
         axes[0].strides == std::array<int64_t, 4>{1, 1, 0, 0} &&
         (axes[0].size | position_stride | selection.indices[0].stride) % 4 == 0 &&
         values.is_aligned(bytes) && selection.table.is_aligned(bytes);
}

void reduce_runs(Stream& stream, const Selection& selection, const View& values, const Runs& runs,
                 Combine combine, bool include_self) {
  Walk lanes(lane_sizes(selection), {&values.strides, &selection.strides});
  lanes.merge();
  Walk steps(position_sizes(selection), {&values.strides});
  const int64_t position_stride = steps.merge().axes().empty() ? 0 : steps.axes()[0].strides[0];
  const int64_t positions = steps.count();
  const bool vector = lanes.count() >= kFewestVectorLanes &&
                      has_aligned_quads(lanes, selection, values, position_stride);
  const int64_t lanes_each = vector || lanes.count() >= kManyLanes ? 4 : 1;
  const int64_t threads_each = ceil_div(lanes.count(), lanes_each);
  // Where runs are long, most windows of one position would have nothing to do.
  const int64_t filling =
      positions * threads_each / (stream.capabilities().compute_units * kThreadsPerUnit);
  const int64_t window =
      overridable("scatter.window", std::clamp<int64_t>(filling, 1, kLongestWindow));

  const auto chunks_at = [&](int64_t level) { return positions >> (level * kChunkBits); };
  int64_t levels = 0;
  int64_t chunks = 0;
  while ((runs.offsets.sizes[1] >> (levels * kChunkBits)) > kLongestWalk) {
    chunks += chunks_at(++levels);
  }
  const DType wide = size_of(values.dtype) == 8 ? DType::I64 : DType::I32;
  const Scratch partials = stream.scratch(wide, {chunks, lanes.count()});
  check_reach(partials.view());

  codegen::Variant variant = lanes.variant("ops/index/reduce_runs.comp");
  variant.dtype("X", values.dtype).define("LANES", lanes_each).define("VECTOR", vector);
  variant.define("CHUNK_BITS", kChunkBits);
  const auto pass = [&](int64_t level) {
    const int64_t threads = ceil_div(chunks_at(level), level == 0 ? window : 1) * threads_each;
    const int64_t items = selection.numel() >> (std::max<int64_t>(level - 1, 0) * kChunkBits);
    Launch launch = stream.launch(variant);
    launch.updates(level == 0 ? std::optional(selection.table) : std::nullopt);
    launch.reads(values).reads(runs.offsets).reads(runs.order).updates(partials.view());
    launch.u32(positions)
        .divisor(runs.offsets.sizes[1])
        .u32(position_stride)
        .u32(lanes.count())
        .divisor(threads_each);
    launch.u32(threads)
        .u32(window)
        .u32(level)
        .u32(levels)
        .u32(static_cast<int64_t>(combine))
        .u32(include_self);
    lanes.append_to(launch).cost(items, 3 * items * size_of(values.dtype));
    launch.dispatch(ceil_div(threads, Walk::kThreads));
  };
  for (int64_t level = 1; level <= levels; ++level) pass(level);
  pass(0);
}

// The dimension of the selection, if any, that steps along the table's widest without an index.
std::optional<size_t> dim_across_table(const Selection& selection) {
  const View& table = selection.table;
  const size_t widest = runtime::widest_dim(table);
  const auto is_offsets = [](const Index& index) { return index.kind == IndexKind::Offsets; };
  if (selection.ignored || std::ranges::any_of(selection.indices, is_offsets)) return std::nullopt;
  for (size_t dim = 0; dim < selection.sizes.size(); ++dim) {
    if (selection.strides[dim] == table.strides[widest] && selection.sizes[dim] > 1 &&
        selection.sizes[dim] <= table.sizes[widest]) {
      return dim;
    }
  }
  return std::nullopt;
}

// Calls `run` with halves that share no element of the table, if that brings a table or values
// within reach which are not. Says whether it did.
template <class Run>
bool runs_in_halves(const Selection& selection, const View& values, const Run& run) {
  if (runtime::in_reach(selection.table) && runtime::in_reach(values)) return false;
  const std::optional<size_t> dim = dim_across_table(selection);
  if (!dim) return false;
  for (const runtime::Half half : runtime::halves(selection.sizes[*dim])) {
    Selection part = selection;
    part.table = half.of(selection.table, runtime::widest_dim(selection.table));
    part.sizes[*dim] = half.length;
    for (Index& index : part.indices) index.values = half.of(index.values, *dim);
    run(std::move(part), half.of(values, *dim));
  }
  return true;
}

}  // namespace

void gather(Stream& stream, const View& output, Selection selection) {
  if (selection.numel() == 0) return;
  const View target = output.expand(selection.sizes);
  const auto run = [&](Selection part, const View& half) { gather(stream, half, std::move(part)); };
  if (runs_in_halves(selection, target, run)) return;
  const auto folded = fold_indices(stream, selection);
  move(stream, selection, target, Direction::FromTable);
}

void scatter(Stream& stream, Selection selection, const View& values) {
  if (selection.numel() == 0) return;
  const View source = values.expand(selection.sizes);
  const auto run = [&](Selection part, const View& half) {
    scatter(stream, std::move(part), half);
  };
  if (runs_in_halves(selection, source, run)) return;
  const bool conflicts = may_conflict(selection, source);
  const auto folded = fold_indices(stream, selection);
  if (!conflicts) return move(stream, selection, source, Direction::ToTable);
  const Claims claims = empty_claims(stream, selection);
  const Scratch offsets = locate(stream, selection, claims);
  move(stream, selection, source, Direction::ToTable, claims);
}

void scatter_reduce(Stream& stream, Selection selection, const View& values, Combine combine,
                    bool include_self) {
  if (selection.numel() == 0) return;
  View source = values.expand(selection.sizes);
  const auto run = [&](Selection part, const View& half) {
    scatter_reduce(stream, std::move(part), half, combine, include_self);
  };
  if (runs_in_halves(selection, source, run)) return;
  const int64_t batch = batch_length(selection);
  const auto folded = fold_indices(stream, selection);
  const Scratch located = locate(stream, selection);
  const auto copy = line_up_positions(stream, selection, source);
  check_reach(source);
  const View offsets =
      View::contiguous(located.view().data, DType::U32, {located.view().numel() / batch, batch});
  if (batch == 1) {
    return reduce_runs(stream, selection, source, {offsets, std::nullopt}, combine, include_self);
  }
  const Scratch sorted = stream.scratch(DType::U32, offsets.sizes);
  const Scratch order = stream.scratch(DType::I32, offsets.sizes);
  sort(stream, offsets, 1, false, sorted.view(), order.view());
  reduce_runs(stream, selection, source, {sorted.view(), order.view()}, combine, include_self);
}

}  // namespace keel::ops
