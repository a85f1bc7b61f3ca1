// The gradients of select and slice as one map, where PyTorch fills with zeros and then copies.
// Autograd adds up such gradients, as of query, key and value, and the zeros then stay in
// registers.
#include <ATen/WrapDimUtils.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/select_backward_native.h>
#include <ATen/ops/slice_backward_native.h>

#include <algorithm>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "ops/range/range.h"

namespace keel::aten {
namespace {

constexpr codegen::Formula kAtPart{.name = "at_part", .arity = 3, .real = "a == b ? c : 0.0"};
// The parts are counted in fp32.
constexpr int64_t kMostParts = int64_t{1} << 24U;

// Zeros of `sizes`, whose dimension `dim` is made of parts like `piece`, with that one at `start`.
// It is undefined unless the parts come out even.
Tensor among_zeros(const Tensor& piece, at::IntArrayRef sizes, int64_t dim, int64_t start) {
  if (!is_real(piece.scalar_type()) || piece.numel() == 0 || piece.dim() != std::ssize(sizes) ||
      piece.dim() >= static_cast<int64_t>(kMaxRank)) {
    return {};
  }
  const int64_t length = piece.size(dim);
  const int64_t parts = sizes[dim] / length;
  at::DimVector whole(piece.sizes());
  whole[dim] *= parts;
  if (!sizes.equals(whole) || parts > kMostParts || start < 0 || start % length != 0 ||
      start >= sizes[dim]) {
    return {};
  }
  Tensor result = at::empty(sizes, piece.options());
  Dims parted = view_of(piece).sizes;
  parted.insert(dim, parts);
  Dims along(parted.size(), 1);
  along[dim] = parts;

  runtime::Stream& stream = stream_of(piece);
  const runtime::Scratch numbers = stream.scratch(DType::I32, {parts});
  ops::fill_range(stream, numbers.view(), ops::IntegerRange{.step = 1});
  View repeated = view_of(piece);
  repeated.sizes = parted;
  repeated.strides.insert(dim, 0);
  stream.map(kAtPart, DType::F32, View::contiguous(view_of(result).data, repeated.dtype, parted),
             {View::contiguous(numbers.view().data, DType::I32, along).expand(parted),
              start / length, repeated});
  return result;
}

Tensor select_backward(const Tensor& grad, at::IntArrayRef sizes, int64_t dim, int64_t index) {
  Tensor result;
  if (grad.dim() + 1 == std::ssize(sizes)) {
    dim = at::maybe_wrap_dim(dim, grad.dim() + 1);
    result = among_zeros(grad.unsqueeze(dim), sizes, dim, index < 0 ? index + sizes[dim] : index);
  }
  return result.defined() ? result
                          : at::native::select_backward_symint(
                                grad, c10::fromIntArrayRefSlow(sizes), dim, index);
}

Tensor slice_backward(const Tensor& grad, at::IntArrayRef sizes, int64_t dim, int64_t start,
                      int64_t end, int64_t step) {
  Tensor result;
  if (step == 1 && grad.dim() > 0 && grad.dim() == std::ssize(sizes)) {
    dim = at::maybe_wrap_dim(dim, grad.dim());
    const auto bounded = [&](int64_t at) {
      return std::max<int64_t>(std::min(at < 0 ? at + sizes[dim] : at, sizes[dim]), 0);
    };
    if (bounded(end) - bounded(start) == grad.size(dim)) {
      result = among_zeros(grad, sizes, dim, bounded(start));
    }
  }
  return result.defined() ? result : at::native::slice_backward(grad, sizes, dim, start, end, step);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "select_backward", select_backward, {.any_dtype = true});
  add_operator(library, "slice_backward", slice_backward, {.any_dtype = true});
}

}  // namespace keel::aten
