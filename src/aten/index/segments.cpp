// segment_reduce, as a scatter to each element's segment.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/searchsorted.h>

#include <limits>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

using ops::Combine;
using OptionalTensor = std::optional<Tensor>;
using OptionalScalar = std::optional<at::Scalar>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool given(const OptionalTensor& tensor) { return tensor && tensor->defined(); }

// Elements before the first segment and after the last go to a spare segment at each end.
class Segments {
 public:
  Segments(const Tensor& data, const OptionalTensor& lengths, const OptionalTensor& offsets,
           int64_t axis)
      : axis_(at::maybe_wrap_dim(axis, data.dim())), sizes_(data.sizes()) {
    TORCH_CHECK(given(lengths) || given(offsets),
                "segment_reduce(): Either lengths or offsets must be defined.");
    const Tensor& bounds = given(offsets) ? *offsets : *lengths;
    check_index_type("segment_reduce", bounds);
    TORCH_CHECK(data.dim() >= bounds.dim() && axis_ == bounds.dim() - 1,
                "segment_reduce(): Expected axis to be the last dimension of ",
                given(offsets) ? "offsets" : "lengths", " but got ", axis_, ".");
    at::DimVector shape(bounds.sizes());
    shape.back() = 1;
    const Tensor edges =
        given(offsets) ? bounds : at::cat({bounds.new_zeros(shape), bounds.cumsum(-1)}, -1);
    shape.back() = data.size(axis_);
    const Tensor positions = at::arange(shape.back(), bounds.options()).expand(shape);
    numbers_ = aligned(at::searchsorted(edges, positions, false, true)).expand(sizes_);
    lengths_ = aligned(edges.diff());
    sizes_[axis_] = lengths_.size(axis_) + 2;
  }

  const Tensor& lengths() const { return lengths_; }

  Tensor reduce(const Tensor& values, std::string_view how, const at::Scalar& initial) const {
    return inner(
        values.new_full(sizes_, initial).scatter_reduce_(axis_, numbers_, values, how, true));
  }

  // Gives each element the value of its segment, or zero if it is in none.
  Tensor spread(const Tensor& values) const {
    const Tensor padded = values.new_zeros(sizes_);
    inner(padded).copy_(values);
    return padded.gather(axis_, numbers_);
  }

  // For each element, how many in its segment are flagged.
  Tensor count(const Tensor& flags) const { return spread(reduce(flags.to(at::kInt), "sum", 0)); }

 private:
  Tensor inner(const Tensor& padded) const { return padded.slice(axis_, 1, -1); }

  Tensor aligned(Tensor tensor) const {
    while (tensor.dim() < std::ssize(sizes_)) tensor = tensor.unsqueeze(-1);
    return tensor;
  }

  int64_t axis_;
  at::DimVector sizes_;
  Tensor numbers_;
  Tensor lengths_;
};

double identity_of(Combine combine) {
  if (combine == Combine::Max) return -kInfinity;
  if (combine == Combine::Min) return kInfinity;
  return combine == Combine::Product ? 1 : 0;
}

Tensor segment_reduce(const Tensor& data, std::string_view reduce, const OptionalTensor& lengths,
                      const OptionalTensor& indices, const OptionalTensor& offsets, int64_t axis,
                      bool unsafe, const OptionalScalar& initial) {
  TORCH_CHECK(!given(indices), "segment_reduce(): indices based reduction is not supported yet.");
  TORCH_CHECK_NOT_IMPLEMENTED(data.is_floating_point(), "\"segment_reduce\" not implemented for '",
                              data.scalar_type(), "'");
  const Segments segments(data, lengths, offsets, axis);
  if (!unsafe && !given(offsets)) {
    TORCH_CHECK(lengths->ge(0).all().item<bool>(), "lengths contains negative value!");
    TORCH_CHECK(lengths->sum(-1).eq(data.size(axis)).all().item<bool>(),
                "segment_reduce(): Expected all rows of lengths along axis to sum to "
                "data.size(lengths.dim()-1) when !unsafe.");
  }
  const Combine combine = combine_named(reduce);
  const bool mean = combine == Combine::Mean;
  const Tensor result = segments.reduce(data.to(at::kFloat), mean ? "sum" : reduce,
                                        initial.value_or(identity_of(combine)));
  if (mean) result.div_(initial ? segments.lengths().clamp_min(1) : segments.lengths());
  return result.to(data.scalar_type(), false, true, at::MemoryFormat::Contiguous);
}

// For each element, the product of the others in its segment. Zeros and NaNs cannot be divided out.
Tensor product_of_others(const Segments& segments, const Tensor& data, const at::Scalar& initial) {
  const Tensor zero = data.eq(0);
  const Tensor nan = data.isnan();
  const Tensor factors = data.to(at::kFloat).masked_fill(zero.logical_or(nan), 1);
  return segments.spread(segments.reduce(factors, "prod", initial))
      .div_(factors)
      .mul_(segments.count(zero).le(zero))
      .masked_fill_(segments.count(nan).gt(nan), kNan);
}

Tensor segment_reduce_backward(const Tensor& grad, const Tensor& output, const Tensor& data,
                               std::string_view reduce, const OptionalTensor& lengths,
                               const OptionalTensor& offsets, int64_t axis,
                               const OptionalScalar& initial) {
  const Segments segments(data, lengths, offsets, axis);
  const Combine combine = combine_named(reduce);
  if (combine == Combine::Sum) return segments.spread(grad);
  if (combine == Combine::Mean) return segments.spread(grad.div(segments.lengths()));
  const Tensor upstream = segments.spread(grad);
  if (combine == Combine::Product) {
    return upstream.mul_(product_of_others(segments, data, initial.value_or(1)));
  }
  const Tensor won = data.isnan().logical_or_(data.eq(segments.spread(output)));
  // PyTorch shares a gradient among ties only if it is positive.
  const Tensor shares = segments.count(won).masked_fill_(upstream.le(0), 1);
  return upstream.div_(shares).masked_fill_(won.logical_not_(), 0);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "segment_reduce", segment_reduce);
  add_operator(library, "_segment_reduce_backward", segment_reduce_backward);
}

}  // namespace keel::aten
