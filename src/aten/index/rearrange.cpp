// Joining tensors, and moving elements by their coordinates.
#include "ops/index/rearrange.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat_meta.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/roll_native.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/stack_native.h>
#include <ATen/ops/tril_meta.h>
#include <ATen/ops/triu_meta.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

// Reals keep their type, so that the copy can fuse with the work that computed them.
View copied_view(const Tensor& tensor) {
  const bool real =
      tensor.is_floating_point() && (tensor.itemsize() == 2 || tensor.itemsize() == 4);
  return real ? view_of(tensor) : bits_of(tensor);
}

void cat(const at::ITensorListRef& tensors, int64_t dim, const Tensor& out) {
  if (out.numel() == 0) return;
  dim = at::maybe_wrap_dim(dim, out.dim());
  runtime::Stream& stream = stream_of(out);
  // A conversion of complex numbers may take several dependent steps.
  std::optional<runtime::Siblings> siblings;
  if (std::none_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
        return out.is_complex() && tensor.dtype() != out.dtype();
      })) {
    siblings.emplace();
  }
  const View whole = copied_view(out);
  int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;
    const int64_t length = tensor.size(dim);
    if (tensor.dtype() == out.dtype()) {
      stream.copy(whole.narrow(dim, start, length), copied_view(tensor));
    } else {
      out.narrow(dim, start, length).copy_(tensor);
    }
    start += length;
  }
}

// Many views of one tensor, such as the samples of a dataset, cost less as a single gather.
bool stack_views(at::TensorList tensors, int64_t dim, const Tensor& out) {
  constexpr size_t kFewest = 8;
  if (tensors.size() < kFewest) return false;
  std::vector<memory::Pointer> starts;
  starts.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    if (tensor.strides() != tensors[0].strides()) return false;
    starts.push_back(memory::Pointer::from_raw(tensor.const_data_ptr()));
  }
  return ops::stack_from_one_block(stream_of(out), bits_of(out), dim, bits_of(tensors[0]), starts);
}

// PyTorch's own version makes a view of every input, which a DataLoader would pay for each sample.
Tensor stack(at::TensorList tensors, int64_t dim) {
  const auto plain = [&](const Tensor& tensor) {
    return tensor.is_privateuseone() && tensor.dtype() == tensors[0].dtype() &&
           tensor.sizes() == tensors[0].sizes();
  };
  if (tensors.empty() || !std::ranges::all_of(tensors, plain)) {
    return at::native::stack(tensors, dim);
  }
  dim = at::maybe_wrap_dim(dim, tensors[0].dim() + 1);
  at::DimVector sizes(tensors[0].sizes());
  sizes.insert(sizes.begin() + dim, std::ssize(tensors));
  Tensor out = tensors[0].new_empty(sizes);
  if (out.numel() == 0 || stack_views(tensors, dim, out)) return out;
  runtime::Stream& stream = stream_of(out);
  const View whole = copied_view(out);
  View slice = whole.select(dim, 0);
  const runtime::Siblings siblings;
  for (const Tensor& tensor : tensors) {
    stream.copy(slice, copied_view(tensor));
    slice.data = slice.data + (whole.strides[dim] * size_of(whole.dtype));
  }
  return out;
}

Tensor flip(const Tensor& self, at::IntArrayRef dims) {
  const auto flipped = at::dim_list_to_bitset(dims, self.dim());
  Tensor out = at::empty_like(self);
  ops::flip(stream_of(self), bits_of(out), bits_of(self), self.dim() > 0 ? flipped.to_ullong() : 0);
  return out;
}

Tensor roll(const Tensor& self, at::IntArrayRef shifts, at::IntArrayRef dims) {
  return at::native::roll(self, shifts, dims);
}

void keep_diagonals(const Tensor& self, int64_t lowest, int64_t highest, const Tensor& out) {
  at::assert_no_internal_overlap(out);
  const Tensor source = out.is_same(self) ? self : apart_from(out, self);
  ops::keep_diagonals(stream_of(self), bits_of(out), bits_of(source), self.dim() - 2, lowest,
                      highest);
}

void tril(const Tensor& self, int64_t diagonal, const Tensor& out) {
  keep_diagonals(self, std::numeric_limits<int64_t>::min(), diagonal, out);
}

void triu(const Tensor& self, int64_t diagonal, const Tensor& out) {
  keep_diagonals(self, diagonal, std::numeric_limits<int64_t>::max(), out);
}

template <bool Lower>
Tensor triangle_indices(int64_t rows, int64_t columns, int64_t offset,
                        std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                        std::optional<at::Device> device, std::optional<bool> pin_memory) {
  TORCH_CHECK(rows >= 0, "row must be non-negative, got", rows);
  TORCH_CHECK(columns >= 0, "col must be non-negative, got", columns);
  TORCH_CHECK(layout.value_or(at::kStrided) == at::kStrided,
              "only support layout=torch.strided, got", *layout);
  const auto options = at::TensorOptions(at::kLong).device(device).pinned_memory(pin_memory);
  const int64_t shift = std::clamp(offset, -rows, columns) + (Lower ? 1 : 0);
  const Tensor edge = at::arange(shift, shift + rows, options).clamp_(0, columns);
  const Tensor end = Lower ? edge : at::full_like(edge, columns);
  const Tensor lengths = Lower ? edge : end.sub(edge);
  const Tensor row = at::repeat_interleave(lengths);
  const Tensor skipped = end.sub(lengths.cumsum(0)).index_select(0, row);
  const Tensor column = at::arange(row.numel(), options).add_(skipped);
  return at::stack({row, column}).to(dtype.value_or(at::kLong));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured_cat>(library, {.functional = "cat", .out = "cat.out"}, cat,
                                           kMovesBits);
  add_operator(library, "stack", stack, kMovesBits);
  add_operator(library, "flip", flip, kMovesBits);
  add_operator(library, "roll", roll, kMovesBits);
  add_structured<at::meta::structured_tril>(library, {"tril", "tril_", "tril.out"}, tril,
                                            kMovesBits);
  add_structured<at::meta::structured_triu>(library, {"triu", "triu_", "triu.out"}, triu,
                                            kMovesBits);
  add_operator(library, "tril_indices", triangle_indices<true>, kMovesBits);
  add_operator(library, "triu_indices", triangle_indices<false>, kMovesBits);
}

}  // namespace keel::aten
