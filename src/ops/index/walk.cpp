#include "ops/index/walk.h"

#include <algorithm>
#include <cstdlib>

namespace keel::ops {
namespace {

// Few enough to fit in push constants, and enough for nearly every merged shape.
constexpr int64_t kCommonRank = 4;

struct PackedAxis {
  Divisor size;
  std::array<uint32_t, 4> strides{};
};

bool continues(const Walk::Axis& inner, const Walk::Axis& outer) {
  return std::ranges::equal(inner.strides, outer.strides,
                            [&](int64_t step, int64_t next) { return step * inner.size == next; });
}

}  // namespace

Walk::Walk(const Dims& sizes, std::initializer_list<const Dims*> strides) {
  for (size_t dim = sizes.size(); dim-- > 0;) {
    Axis axis{.size = sizes[dim]};
    std::ranges::transform(strides, axis.strides.begin(),
                           [&](const Dims* set) { return set != nullptr ? (*set)[dim] : 0; });
    axes_.push_back(axis);
  }
}

Walk& Walk::merge() {
  size_t kept = 0;
  for (const Axis& axis : axes_) {
    if (axis.size == 1) continue;
    if (kept > 0 && continues(axes_[kept - 1], axis)) {
      axes_[kept - 1].size *= axis.size;
    } else {
      axes_[kept++] = axis;
    }
  }
  axes_.resize(kept);
  return *this;
}

Walk& Walk::merge_in_memory_order() {
  merge();
  const auto step = [](const Axis& axis) { return axis.strides[0]; };
  if (std::ranges::is_sorted(axes_, {}, step)) return *this;
  std::ranges::stable_sort(axes_, {}, step);
  return merge();
}

int64_t Walk::count() const {
  int64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.size;
  return count;
}

int64_t Walk::capacity() const { return axes_.size() <= kCommonRank ? kCommonRank : kMaxRank; }

codegen::Variant Walk::variant(const char* shader) const {
  return with_room(codegen::Variant(shader, kThreads));
}

codegen::Variant Walk::with_room(codegen::Variant variant) const {
  return variant.define("WALK_CAPACITY", capacity());
}

runtime::Launch& Walk::append_to(runtime::Launch& launch) const {
  launch.u32(static_cast<int64_t>(axes_.size()));
  std::array<int64_t, 4> reach{};
  for (const Axis& axis : axes_) {
    PackedAxis packed{.size = Divisor(axis.size)};
    for (size_t set = 0; set < reach.size(); ++set) {
      reach[set] += std::abs(axis.strides[set]) * std::max<int64_t>(axis.size - 1, 0);
      packed.strides[set] = static_cast<uint32_t>(axis.strides[set]);
    }
    launch.arg(packed);
  }
  to_u32(std::ranges::max(reach));
  for (auto unused = static_cast<int64_t>(axes_.size()); unused < capacity(); ++unused) {
    launch.arg(PackedAxis{});
  }
  return launch;
}

}  // namespace keel::ops
