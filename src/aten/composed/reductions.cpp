// Reductions of float64 and complex numbers.
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/real.h>

#include <cmath>

#include "aten/composed/compositions.h"
#include "aten/composed/ordering.h"
#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

using at::IntArrayRef;
using at::OptionalIntArrayRef;
using OptionalType = std::optional<at::ScalarType>;
using OptionalScalar = std::optional<at::Scalar>;
using Pair = std::tuple<Tensor, Tensor>;
using Combine = Tensor (*)(const Tensor&, const Tensor&);

// Combines the two halves until one element is left. That is a pairwise sum, in a fixed order.
Tensor fold(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, int64_t identity,
            Combine combine) {
  const ReducedDims reduced(self, dims, keepdim);
  const at::DimVector sizes = reduced.result_sizes();
  if (self.numel() == 0) return self.new_full(sizes, identity);
  const bool all = !dims || dims->empty();
  const auto mask = at::dim_list_to_bitset(all ? IntArrayRef() : *dims, self.dim());
  at::DimVector order;
  for (const bool is_reduced : {true, false}) {
    for (int64_t dim = 0; dim < self.dim(); ++dim) {
      if ((all || mask[dim]) == is_reduced) order.push_back(dim);
    }
  }
  Tensor rest = self.permute(order).reshape({reduced.count(), -1});
  if (rest.size(0) == 1) rest = rest.clone();
  for (int64_t count = rest.size(0); count > 1; count /= 2) {
    const int64_t half = count / 2;
    const Tensor next = combine(rest.narrow(0, 0, half), rest.narrow(0, half, half));
    if (count % 2 == 1) next[0].copy_(combine(next[0], rest[count - 1]));
    rest = next;
  }
  return rest.contiguous().view(sizes);
}

Tensor sum(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, OptionalType dtype) {
  const Tensor terms = as_total(self, dtype);
  const at::ScalarType type = terms.scalar_type();
  const auto total = [&](const Tensor& reals) {
    return reals.sum(dims, keepdim, reals.scalar_type());
  };
  if (terms.is_complex()) return on_parts(terms, total);
  if (c10::isBarebonesUnsignedType(type)) return total(terms.to(at::kLong)).to(type);
  if (type != at::kDouble) return total(terms);
  return fold(terms, dims, keepdim, 0, [](const Tensor& a, const Tensor& b) { return a.add(b); });
}

Tensor nansum(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, OptionalType dtype) {
  require(!self.is_complex(), "complex numbers have no nansum");
  return sum(self.masked_fill(self.isnan(), 0), dims, keepdim, dtype);
}

Tensor mean(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, OptionalType dtype) {
  const Tensor total = sum(self, dims, keepdim, dtype);
  require(total.is_floating_point() || total.is_complex(), "integers have no mean");
  const auto divided = [&](const Tensor& t) {
    return t.div(ReducedDims(self, dims, keepdim).count());
  };
  return total.is_complex() ? on_parts(total, divided) : divided(total);
}

Tensor product(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, OptionalType dtype) {
  return fold(as_total(self, dtype), dims, keepdim, 1,
              [](const Tensor& a, const Tensor& b) { return a.mul(b); });
}

template <bool kLargest>
Tensor extreme(const Tensor& self, IntArrayRef dims, bool keepdim) {
  const Tensor keys = ordering_keys(self, kLargest);
  return from_ordering_keys(kLargest ? keys.amax(dims, keepdim) : keys.amin(dims, keepdim));
}

template <bool kLargest>
Tensor extreme_of_all(const Tensor& self) {
  const Tensor keys = ordering_keys(self, kLargest);
  return from_ordering_keys(kLargest ? keys.max() : keys.min());
}

template <bool kLargest>
Tensor position_of_extreme(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  const Tensor keys = comparison_keys(self, kLargest);
  return kLargest ? keys.argmax(dim, keepdim) : keys.argmin(dim, keepdim);
}

template <bool kLargest>
Pair extreme_and_position(const Tensor& self, int64_t dim, bool keepdim) {
  const Tensor position = position_of_extreme<kLargest>(self, dim, true);
  const Tensor value = self.gather(dim, position);
  return keepdim ? Pair(value, position) : Pair(value.squeeze(dim), position.squeeze(dim));
}

Pair both_extremes(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  require(self.numel() > 0 || dim, "an empty tensor has no extremes");
  const IntArrayRef dims = dim ? IntArrayRef(*dim) : IntArrayRef();
  return {extreme<false>(self, dims, keepdim), extreme<true>(self, dims, keepdim)};
}

Tensor squared_size(const Tensor& self) {
  if (!self.is_complex()) return self.square();
  return at::real(self).square().add(at::imag(self).square());
}

template <bool kRoot>
Pair spread_and_mean(const Tensor& self, OptionalIntArrayRef dims, const OptionalScalar& correction,
                     bool keepdim) {
  const ReducedDims reduced(self, dims, keepdim);
  const double freedom = static_cast<double>(reduced.count()) - correction.value_or(1).toDouble();
  if (freedom <= 0) {
    TORCH_WARN(kRoot ? "std" : "var", "(): degrees of freedom is <= 0.");
  }
  const Tensor centre = mean(self, dims, true, std::nullopt);
  const Tensor variance =
      squared_size(self.sub(centre)).sum(dims, keepdim).div(std::max(freedom, 0.0));
  return {kRoot ? variance.sqrt() : variance, centre.reshape(variance.sizes())};
}

template <bool kRoot>
Tensor spread(const Tensor& self, OptionalIntArrayRef dims, const OptionalScalar& correction,
              bool keepdim) {
  return std::get<0>(spread_and_mean<kRoot>(self, dims, correction, keepdim));
}

Tensor vector_norm(const Tensor& self, const at::Scalar& order, OptionalIntArrayRef dims,
                   bool keepdim, OptionalType dtype) {
  const at::ScalarType type = dtype.value_or(self.scalar_type());
  require((self.is_floating_point() || self.is_complex()) && !order.isComplex() &&
              at::isComplexType(type) == self.is_complex() &&
              at::promoteTypes(self.scalar_type(), type) == type,
          "a norm does not narrow or change the kind of its numbers");
  const Tensor sizes = self.to(type).abs();
  if (sizes.scalar_type() != at::kDouble)
    return at::linalg_vector_norm(sizes, order, dims, keepdim);
  const double power = order.toDouble();
  if (power == 0) return sizes.ne(0).sum(dims, keepdim).to(at::kDouble);
  const int64_t count = ReducedDims(self, dims, keepdim).count();
  require(count > 0 || (power > 0 && !std::isinf(power)), "that norm has no identity");
  if (count > 0 && (count == 1 || std::isinf(power))) {
    const IntArrayRef over = dims.value_or(IntArrayRef());
    return power > 0 ? sizes.amax(over, keepdim) : sizes.amin(over, keepdim);
  }
  return sizes.pow(power).sum(dims, keepdim).pow(1 / power);
}

Tensor norm(const Tensor& self, const OptionalScalar& order, IntArrayRef dims, bool keepdim) {
  return vector_norm(self, order.value_or(2), dims, keepdim, std::nullopt);
}

Tensor log_sum_exp(const Tensor& self, IntArrayRef dims, bool keepdim) {
  if (self.numel() == 0) return self.exp().sum(dims, keepdim).log();
  const Tensor largest = (self.is_complex() ? at::real(self) : self).amax(dims, true);
  const Tensor shift = largest.masked_fill(largest.isinf(), 0);
  const Tensor total = self.sub(shift).exp().sum(dims, keepdim);
  return total.log().add(shift.reshape(total.sizes()));
}

void compose_totals() {
  compose({"sum.dim_IntList", "sum.IntList_out"}, sum);
  compose({"nansum", "nansum.out"}, nansum);
  compose({"mean.dim", "mean.out"}, mean);
  compose(
      {"prod"}, +[](const Tensor& self, OptionalType dtype) {
        return product(self, std::nullopt, false, dtype);
      });
  compose(
      {"prod.dim_int", "prod.int_out"},
      +[](const Tensor& self, int64_t dim, bool keepdim, OptionalType dtype) {
        return product(self, dim, keepdim, dtype);
      });
  compose(
      {"trace"}, +[](const Tensor& self) {
        require(self.dim() == 2, "only a matrix has a trace");
        return self.diagonal().sum();
      });
}

void compose_extremes() {
  compose({"amax", "amax.out"}, extreme<true>);
  compose({"amin", "amin.out"}, extreme<false>);
  compose({"max", "max.unary_out"}, extreme_of_all<true>);
  compose({"min", "min.unary_out"}, extreme_of_all<false>);
  compose({"argmax", "argmax.out"}, position_of_extreme<true>);
  compose({"argmin", "argmin.out"}, position_of_extreme<false>);
  compose({"max.dim", "max.dim_max"}, extreme_and_position<true>);
  compose({"min.dim", "min.dim_min"}, extreme_and_position<false>);
  compose({"aminmax", "aminmax.out"}, both_extremes);
}

void compose_counts() {
  compose({"any", "any.all_out"}, +[](const Tensor& self) { return self.ne(0).any(); });
  compose({"all", "all.all_out"}, +[](const Tensor& self) { return self.ne(0).all(); });
  compose(
      {"any.dim", "any.out"},
      +[](const Tensor& self, int64_t dim, bool keep) { return self.ne(0).any(dim, keep); });
  compose(
      {"all.dim", "all.out"},
      +[](const Tensor& self, int64_t dim, bool keep) { return self.ne(0).all(dim, keep); });
  compose(
      {"any.dims", "any.dims_out"}, +[](const Tensor& self, OptionalIntArrayRef dims, bool keep) {
        return self.ne(0).any(dims, keep);
      });
  compose(
      {"all.dims", "all.dims_out"}, +[](const Tensor& self, OptionalIntArrayRef dims, bool keep) {
        return self.ne(0).all(dims, keep);
      });
  compose(
      {"count_nonzero.dim_IntList"},
      +[](const Tensor& self, IntArrayRef dims) { return self.ne(0).count_nonzero(dims); });
  compose(
      {"equal"}, +[](const Tensor& self, const Tensor& other) {
        return self.is_same_size(other) && self.eq(other).all().item<bool>();
      });
}

void compose_statistics() {
  compose({"var.correction", "var.correction_out"}, spread<false>);
  compose({"std.correction", "std.correction_out"}, spread<true>);
  compose({"var_mean.correction"}, spread_and_mean<false>);
  compose({"std_mean.correction"}, spread_and_mean<true>);
  compose({"linalg_vector_norm", "linalg_vector_norm.out"}, vector_norm);
  compose({"norm.ScalarOpt_dim", "norm.out"}, norm);
  compose({"logsumexp.out"}, log_sum_exp);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, /*library*/) {
  compose_totals();
  compose_extremes();
  compose_counts();
  compose_statistics();
}

}  // namespace
}  // namespace keel::aten
