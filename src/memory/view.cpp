#include "memory/view.h"

#include <algorithm>
#include <utility>

namespace keel {

View View::contiguous(memory::Pointer data, DType dtype, const Dims& sizes) {
  View view{.data = data, .dtype = dtype, .sizes = sizes, .strides = sizes};
  int64_t stride = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    view.strides[dim] = stride;
    stride *= std::max<int64_t>(sizes[dim], 1);
  }
  return view;
}

int64_t View::numel() const {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

int64_t View::extent() const {
  int64_t last = 0;
  for (size_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == 0) return 0;
    last += (sizes[dim] - 1) * strides[dim];
  }
  return last + 1;
}

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (size_t dim = rank(); dim-- > 0;) {
    if (sizes[dim] != 1 && strides[dim] != expected) return numel() == 0;
    expected *= sizes[dim];
  }
  return true;
}

View View::narrow(size_t dim, int64_t start, int64_t length) const {
  View view = *this;
  view.data = data + (start * strides[dim] * size_of(dtype));
  view.sizes[dim] = length;
  return view;
}

View View::select(size_t dim, int64_t index) const {
  View view = narrow(dim, index, 1);
  view.sizes.erase(dim);
  view.strides.erase(dim);
  return view;
}

View View::transpose(size_t first, size_t second) const {
  View view = *this;
  std::swap(view.sizes[first], view.sizes[second]);
  std::swap(view.strides[first], view.strides[second]);
  return view;
}

View View::unsqueeze(size_t dim) const {
  View view = *this;
  view.sizes.insert(dim, 1);
  view.strides.insert(dim, 0);
  return view;
}

View View::expand(const Dims& target) const {
  if (rank() > target.size()) throw Error("keel: cannot broadcast to fewer dimensions");
  View view{.data = data, .dtype = dtype, .sizes = target, .strides = Dims(target.size(), 0)};
  const size_t added = target.size() - rank();
  for (size_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == target[added + dim]) {
      view.strides[added + dim] = strides[dim];
    } else if (sizes[dim] != 1) {
      throw Error("keel: cannot broadcast size {} to {}", sizes[dim], target[added + dim]);
    }
  }
  return view;
}

View View::as_bits() const {
  View view = *this;
  view.dtype = bits_of_size(size_of(dtype));
  return view;
}

void coalesce(std::span<View> views) {
  const Dims sizes = views.front().sizes;
  size_t kept = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(views, [&](const View& view) {
                          return view.strides[kept - 1] == view.strides[dim] * sizes[dim];
                        });
    if (!merges) ++kept;
    for (View& view : views) {
      view.sizes[kept - 1] = merges ? view.sizes[kept - 1] * sizes[dim] : sizes[dim];
      view.strides[kept - 1] = view.strides[dim];
    }
  }
  for (View& view : views) {
    view.sizes.resize(kept);
    view.strides.resize(kept);
    if (kept == 0) {
      view.sizes.push_back(1);
      view.strides.push_back(1);
    }
  }
}

}  // namespace keel
