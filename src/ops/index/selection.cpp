#include "ops/index/selection.h"

#include <functional>
#include <numeric>

namespace keel::ops {
namespace {

Index index_of(const View& table, const Subscript& subscript) {
  Index index{.values = subscript.values, .kind = subscript.kind, .size = 1};
  for (size_t dim = subscript.dim; dim < subscript.dim + subscript.dims; ++dim) {
    index.size *= table.sizes[dim];
    index.stride = std::gcd(index.stride, table.strides[dim]);
  }
  return index;
}

// Broadcasts `values` to `sizes`, with its own last dimension just before `end`.
void align(View& values, const Dims& sizes, size_t end) {
  for (size_t dim = end; dim < sizes.size(); ++dim) {
    values.sizes.push_back(1);
    values.strides.push_back(0);
  }
  values = values.expand(sizes);
}

// Where the subscripts' shape goes in the result: in their place, or first if they are apart.
size_t place_of(std::span<const Subscript> subscripts) {
  for (size_t i = 1; i < subscripts.size(); ++i) {
    if (subscripts[i].dim != subscripts[i - 1].dim + subscripts[i - 1].dims) return 0;
  }
  return subscripts.empty() ? 0 : subscripts.front().dim;
}

}  // namespace

int64_t Selection::numel() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Selection select_slices(const char* op, const View& table, std::span<const Subscript> subscripts,
                        const Dims& shape) {
  Selection selection{.op = op, .table = table, .sizes = table.sizes, .strides = table.strides};
  for (size_t i = subscripts.size(); i-- > 0;) {
    for (size_t taken = 0; taken < subscripts[i].dims; ++taken) {
      selection.sizes.erase(subscripts[i].dim);
      selection.strides.erase(subscripts[i].dim);
    }
  }
  size_t end = place_of(subscripts);
  for (const int64_t size : shape) {
    selection.sizes.insert(end, size);
    selection.strides.insert(end++, 0);
  }
  selection.indices.reserve(subscripts.size());
  for (const Subscript& subscript : subscripts) {
    align(selection.indices.emplace_back(index_of(table, subscript)).values, selection.sizes, end);
  }
  return selection;
}

Selection select_elements(const char* op, const View& table, size_t dim, const View& index) {
  Selection selection{.op = op, .table = table, .sizes = table.sizes, .strides = table.strides};
  std::ranges::copy(index.sizes, selection.sizes.begin());
  selection.strides[dim] = 0;
  selection.indices.push_back(index_of(table, {.values = index, .dim = dim}));
  align(selection.indices.back().values, selection.sizes, index.rank());
  return selection;
}

}  // namespace keel::ops
