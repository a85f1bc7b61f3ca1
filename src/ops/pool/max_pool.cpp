#include "ops/pool/max_pool.h"

namespace keel::ops {
namespace {

int64_t unrolled_window(const MaxPooling& pooling) {
  const auto& [columns, rows, layers] = pooling.axes;
  const bool plain = !pooling.adaptive && !pooling.samples && !has_depth(pooling.axes) &&
                     columns.dilation == 1 && rows.dilation == 1;
  return plain && columns.window == rows.window && rows.window <= 3 ? rows.window : 0;
}

double count_comparisons(const MaxPooling& pooling, const View& target) {
  auto count = static_cast<double>(target.numel());
  for (const Axis& axis : pooling.axes) {
    count *= pooling.adaptive ? (axis.source_size / axis.target_size) + 1 : axis.window;
  }
  return count;
}

// Kernels hold an index within a plane in an int.
void check_plane_size(const View& source) {
  to_coordinate(source.sizes[2] * source.sizes[3] * source.sizes[4]);
}

}  // namespace

void max_pool(runtime::Stream& stream, const MaxPooling& pooling, const View& source,
              const View& target, const View& indices) {
  if (target.numel() == 0) return;
  check_plane_size(source);
  const PlaneWalk walk(target, {});
  stream
      .launch(codegen::Variant("ops/pool/max_pool.comp", kPlaneThreads)
                  .dtype("X", source.dtype)
                  .define("ADAPTIVE", pooling.adaptive)
                  .define("FRACTIONAL", pooling.samples.has_value())
                  .define("WINDOW", unrolled_window(pooling))
                  .define("HAS_DEPTH", pooling.samples ? pooling.samples->sizes[2] == 3
                                                       : has_depth(pooling.axes)))
      .reads(source)
      .writes(target)
      .writes(indices)
      .reads(pooling.samples)
      .arg(Steps(source))
      .arg(Steps(target))
      .arg(Steps(indices))
      .arg(walk)
      .arg(pooling.axes)
      .cost(8 * count_comparisons(pooling, target))
      .dispatch(walk.groups());
}

void max_pool_backward(runtime::Stream& stream, const MaxPooling& pooling, const View& gradient,
                       const View& indices, const View& result) {
  if (result.numel() == 0) return;
  if (gradient.numel() == 0) return stream.fill(result, 0);
  check_plane_size(result);
  const PlaneWalk walk(result, {.rows = 2, .columns = 4});
  stream
      .launch(codegen::Variant("ops/pool/max_pool_backward.comp", kPlaneThreads)
                  .dtype("X", result.dtype)
                  .define("ADAPTIVE", pooling.adaptive)
                  .define("HAS_DEPTH", has_depth(pooling.axes)))
      .reads(gradient)
      .reads(indices)
      .writes(result)
      .checks_indices("max pooling's backward pass, which needs each index to be in its window")
      .arg(Steps(gradient))
      .arg(Steps(indices))
      .arg(Steps(result))
      .arg(walk)
      .arg(pooling.axes)
      .divisor(result.sizes[4])
      .divisor(result.sizes[3])
      .u32(has_vector_rows(result))
      .cost(8 * count_comparisons(pooling, gradient))
      .dispatch(walk.groups());
}

}  // namespace keel::ops
