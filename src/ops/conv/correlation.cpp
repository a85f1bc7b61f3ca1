#include "ops/conv/correlation.h"

#include <cstdlib>
#include <limits>

#include "support/overrides.h"

namespace keel::ops {
namespace {

int64_t last_coordinate(const Correlation& c, size_t axis) {
  return c.start[axis] + ((c.positions(axis) - 1) * c.stride[axis]) +
         ((c.taps(axis) - 1) * c.step[axis]);
}

bool has_wide_planes(const View& view, int64_t width) {
  const std::optional<View> flat = flatten_positions(view);
  return flat && flat->strides[2] == 1 && flat->sizes[2] % width == 0 &&
         stride_of(view, 0) % width == 0 && stride_of(view, 1) % width == 0;
}

}  // namespace

bool Correlation::is_padded() const {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (start[axis] < 0 || last_coordinate(*this, axis) >= source.sizes[2 + axis]) return true;
  }
  return false;
}

bool Correlation::is_pointwise() const {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (positions(axis) != source.sizes[2 + axis]) return false;
  }
  return taps() == 1 && !is_padded();
}

bool Correlation::has_wide_source(int64_t width) const {
  if (source_last) return inputs() % width == 0;
  // Each piece of a row is then aligned, and wholly inside the source or wholly outside.
  const bool aligned_taps = stride[2] == 1 && start[2] % width == 0 &&
                            (taps(2) == 1 || step[2] % width == 0) && positions(2) % width == 0 &&
                            source.sizes[4] % width == 0;
  return (is_pointwise() || aligned_taps) && has_wide_planes(source, width);
}

bool Correlation::has_wide_target(int64_t width) const {
  return target_last ? outputs() % width == 0 : has_wide_planes(target, width);
}

Geometry::Geometry(const Correlation& c)
    : source_extent(to_u32(c.source.extent())),
      target_extent(to_u32(c.target.extent())),
      source_batch_stride(stride_of(c.source, 0)),
      source_channel_stride(stride_of(c.source, 1)),
      target_batch_stride(stride_of(c.target, 0)),
      target_channel_stride(stride_of(c.target, 1)),
      inputs(c.inputs()),
      outputs(to_u32(c.outputs())),
      has_bias(c.bias.has_value()) {
  if (std::max(c.pixels(), c.terms()) > std::numeric_limits<int32_t>::max()) {
    throw Unsupported("a convolution of {} pixels and {} terms", c.pixels(), c.terms());
  }
  for (size_t axis = 0; axis < 3; ++axis) {
    // Kernels let negative coordinates wrap around, so that one comparison checks both bounds.
    const int64_t reach =
        std::max({std::abs(c.start[axis]), last_coordinate(c, axis), c.source.sizes[2 + axis]});
    if (reach > std::numeric_limits<int32_t>::max()) {
      throw Unsupported("a convolution that reaches {} elements along one axis", reach);
    }
    const size_t i = 2 - axis;
    positions[i] = Divisor(c.positions(axis));
    taps[i] = Divisor(c.taps(axis));
    sizes[i] = to_u32(c.source.sizes[2 + axis]);
    starts[i] = static_cast<uint32_t>(c.start[axis]);
    strides[i] = static_cast<uint32_t>(c.stride[axis]);
    steps[i] = static_cast<uint32_t>(c.step[axis]);
    source_strides[i] = stride_of(c.source, 2 + axis);
    target_strides[i] = stride_of(c.target, 2 + axis);
  }
}

void define_geometry(codegen::Variant& variant, const Correlation& c,
                     const gpu::Capabilities& capabilities) {
  const bool general = prefers_few_variants(capabilities);
  const bool flat = c.positions(0) == 1 && c.taps(0) == 1 && c.start[0] == 0;
  variant.define("HAS_DEPTH", general || !flat).define("PADDED", general || c.is_padded());
}

uint32_t stride_of(const View& view, size_t dim) {
  return view.sizes[dim] == 1 ? 0 : to_u32(view.strides[dim]);
}

View every(const View& view, size_t dim, int64_t first, int64_t step) {
  View result = view.narrow(dim, first, view.sizes[dim] - first);
  result.sizes[dim] = ceil_div(result.sizes[dim], step);
  result.strides[dim] *= step;
  return result;
}

std::optional<View> flatten_positions(const View& view) {
  int64_t size = 1;
  int64_t stride = 1;
  for (size_t dim = 4; dim >= 2; --dim) {
    if (view.sizes[dim] == 1) continue;
    if (size == 1) stride = view.strides[dim];
    if (view.strides[dim] != size * stride) return std::nullopt;
    size *= view.sizes[dim];
  }
  return View{view.data,
              view.dtype,
              {view.sizes[0], view.sizes[1], size},
              {view.strides[0], view.strides[1], stride}};
}

View filter_matrix(const Correlation& c) {
  return View::contiguous(c.filter.data, c.filter.dtype, {c.groups(), c.outputs(), c.terms()});
}

bool prefers_few_variants(const gpu::Capabilities& capabilities) {
  return capabilities.software && overridable("tile.as_gpu", 0) == 0;
}

}  // namespace keel::ops
