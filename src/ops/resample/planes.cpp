#include "ops/resample/planes.h"

#include <cstdlib>

namespace keel::ops {

View as_volumes(View view, size_t rank) {
  if (view.rank() == rank + 1) view = view.unsqueeze(0);
  while (view.rank() < 5) view = view.unsqueeze(2);
  return view;
}

bool has_vector_rows(const View& volumes) {
  for (size_t dim = 0; dim < 4; ++dim) {
    if (volumes.sizes[dim] > 1 && volumes.strides[dim] % 4 != 0) return false;
  }
  return volumes.strides[4] == 1 && volumes.sizes[4] % 4 == 0 &&
         volumes.is_aligned(4 * size_of(volumes.dtype));
}

Steps::Steps(const View& volumes)
    : batch(to_u32(volumes.strides[0])),
      channel(to_u32(volumes.strides[1])),
      space{to_u32(volumes.strides[4]), to_u32(volumes.strides[3]), to_u32(volumes.strides[2])} {
  to_u32(volumes.extent());
}

PlaneWalk::PlaneWalk(const View& volumes, Share share)
    : channel_groups(ceil_div(volumes.sizes[1], share.channels)),
      depth(volumes.sizes[2]),
      rows(ceil_div(volumes.sizes[3], share.rows)),
      columns(ceil_div(volumes.sizes[4], share.columns)),
      count(volumes.numel() == 0 ? 0
                                 : to_u32(volumes.sizes[0] * channel_groups.value * depth.value *
                                          rows.value * columns.value)),
      channels(to_u32(volumes.sizes[1])),
      channels_first_to_vary(volumes.strides[1] < volumes.strides[4] ? 1 : 0) {}

Axes axes_between(const View& source, const View& target) {
  Axes axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].source_size = to_coordinate(source.sizes[4 - i]);
    axes[i].target_size = to_coordinate(target.sizes[4 - i]);
  }
  return axes;
}

int32_t to_coordinate(int64_t value) {
  if (std::abs(value) >= kGiB) throw Unsupported("a spatial size of {} is too large", value);
  return static_cast<int32_t>(value);
}

}  // namespace keel::ops
