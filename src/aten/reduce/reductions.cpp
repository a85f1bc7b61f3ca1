// Sums, products, extremes and counts.
#include <ATen/ops/all_meta.h>
#include <ATen/ops/amax_meta.h>
#include <ATen/ops/amin_meta.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/aminmax_meta.h>
#include <ATen/ops/any_meta.h>
#include <ATen/ops/argmax_meta.h>
#include <ATen/ops/argmin_meta.h>
#include <ATen/ops/hash_tensor_meta.h>
#include <ATen/ops/max_meta.h>
#include <ATen/ops/mean_meta.h>
#include <ATen/ops/min_meta.h>
#include <ATen/ops/prod_meta.h>
#include <ATen/ops/sum_meta.h>

#include "aten/common/structured.h"
#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

using ops::Reduction;
using OptionalType = std::optional<at::ScalarType>;

// PyTorch converts the elements to the result's type first. The kernels get the same result
// without that, where they widen reals or wrap integers.
Tensor converted(const Tensor& self, at::ScalarType type) {
  const bool widens = self.is_floating_point() && type == at::kFloat;
  const bool wraps = !self.is_floating_point() && at::isIntegralType(type, /*includeBool=*/false);
  return widens || wraps || self.scalar_type() == type ? self : self.to(type);
}

at::ScalarType total_type(const Tensor& self, OptionalType dtype) {
  return dtype.value_or(self.is_floating_point() ? self.scalar_type() : at::kLong);
}

Tensor total(Reduction kind, const Tensor& self, const ReducedDims& dims, at::ScalarType type) {
  const Tensor result = self.new_empty(dims.result_sizes(), type);
  dims.reduce(kind, converted(self, type), result);
  return result;
}

template <Reduction Kind>
void total_over(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
                OptionalType /*dtype*/, const Tensor& result) {
  ReducedDims(self, dims, keepdim).reduce(Kind, converted(self, result.scalar_type()), result);
}

void mean_over(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim, OptionalType dtype,
               const Tensor& result) {
  check_floating("mean", result);
  total_over<Reduction::Mean>(self, dims, keepdim, dtype, result);
}

void prod_over(const Tensor& self, int64_t dim, bool keepdim, OptionalType dtype,
               const Tensor& result) {
  total_over<Reduction::Product>(self, dim, keepdim, dtype, result);
}

Tensor prod(const Tensor& self, OptionalType dtype) {
  return total(Reduction::Product, self, {self, std::nullopt, false}, total_type(self, dtype));
}

Tensor nansum(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim, OptionalType dtype) {
  const at::ScalarType type = total_type(self, dtype);
  // NaN must go before a conversion to an integer hides it.
  const bool hides_nan = self.is_floating_point() && !at::isFloatingType(type);
  const Tensor source = hides_nan ? self.masked_fill(self.isnan(), 0) : self;
  return total(Reduction::NanSum, source, {self, dims, keepdim}, type);
}

Tensor& nansum_out(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
                   OptionalType dtype, Tensor& out) {
  copy_to_out(nansum(self, dims, keepdim, dtype.value_or(out.scalar_type())), out);
  return out;
}

// The XOR of the elements' bits, once they are widened to float64 or int64.
void hash(const Tensor& self, at::IntArrayRef dims, bool keepdim, int64_t mode,
          const Tensor& result) {
  TORCH_CHECK(mode == 0, "Unknown hash_tensor mode: ", mode);
  const Tensor bits = self.is_floating_point() ? self.to(at::kDouble).view(at::kLong) : self;
  ReducedDims(self, dims, keepdim).reduce(Reduction::Xor, bits, result);
}

Tensor trace(const Tensor& self) {
  TORCH_CHECK(self.dim() == 2, "trace: expected a matrix, but got tensor with dim ", self.dim());
  return self.diagonal().sum();
}

template <Reduction Kind>
void extreme_over(const Tensor& self, at::IntArrayRef dims, bool keepdim, const Tensor& result) {
  ReducedDims(self, dims, keepdim).reduce(Kind, self, result);
}

template <Reduction Kind>
Tensor extreme(const Tensor& self) {
  TORCH_CHECK(self.numel() > 0, Kind == Reduction::Max ? "max" : "min",
              "(): Expected reduction dim to be specified for input.numel() == 0. Specify the "
              "reduction dim with the 'dim' argument.");
  return total(Kind, self, {self, std::nullopt, false}, self.scalar_type());
}

template <Reduction Kind>
void extreme_with_index(const Tensor& self, int64_t dim, bool keepdim, const Tensor& values,
                        const Tensor& indices) {
  ReducedDims(self, dim, keepdim).reduce(Kind, self, indices, values);
}

template <Reduction Kind>
void index_of_extreme(const Tensor& self, std::optional<int64_t> dim, bool keepdim,
                      const Tensor& indices) {
  TORCH_CHECK(self.scalar_type() != at::kBool, Kind == Reduction::ArgMax ? "argmax" : "argmin",
              "(): does not support bool input");
  ReducedDims::one_or_all(self, dim, keepdim).reduce(Kind, self, indices);
}

void both_extremes(const Tensor& self, std::optional<int64_t> dim, bool keepdim,
                   const Tensor& smallest, const Tensor& largest) {
  const ReducedDims dims = ReducedDims::one_or_all(self, dim, keepdim);
  dims.reduce(Reduction::Min, self, smallest);
  dims.reduce(Reduction::Max, self, largest);
}

template <Reduction Kind>
void truth_over(const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
                const Tensor& result) {
  ReducedDims(self, dims, keepdim, /*empty_means_none=*/true).reduce(Kind, self, result);
}

template <Reduction Kind>
void truth_along(const Tensor& self, int64_t dim, bool keepdim, const Tensor& result) {
  truth_over<Kind>(self, dim, keepdim, result);
}

template <Reduction Kind>
void truth(const Tensor& self, const Tensor& result) {
  truth_over<Kind>(self, std::nullopt, false, result);
}

Tensor count_nonzero(const Tensor& self, at::IntArrayRef dim) {
  const ReducedDims dims(self, dim, false);
  const Tensor result = self.new_empty(dims.result_sizes(), at::kLong);
  dims.reduce(Reduction::CountNonzero, self, result);
  return result;
}

bool equal(const Tensor& self, const Tensor& other) {
  TORCH_CHECK(self.device() == other.device(), "Cannot compare two tensors on different devices. ",
              "Got: ", self.device(), " and ", other.device());
  return self.is_same_size(other) && (self.numel() == 0 || self.eq(other).all().item<bool>());
}

void add_totals(torch::Library& library) {
  add_structured<at::meta::structured_sum_dim_IntList>(
      library, {.functional = "sum.dim_IntList", .out = "sum.IntList_out"},
      total_over<Reduction::Sum>);
  add_structured<at::meta::structured_mean_dim>(
      library, {.functional = "mean.dim", .out = "mean.out"}, mean_over);
  add_structured<at::meta::structured_prod_dim_int>(
      library, {.functional = "prod.dim_int", .out = "prod.int_out"}, prod_over);
  add_operator(library, "prod", prod);
  add_operator(library, "nansum", nansum);
  add_operator(library, "nansum.out", nansum_out);
  add_structured<at::meta::structured_hash_tensor>(
      library, {.functional = "hash_tensor", .out = "hash_tensor.out"}, hash, {.any_dtype = true});
  add_operator(library, "trace", trace);
}

void add_extremes(torch::Library& library) {
  add_structured<at::meta::structured_amax>(library, {.functional = "amax", .out = "amax.out"},
                                            extreme_over<Reduction::Max>);
  add_structured<at::meta::structured_amin>(library, {.functional = "amin", .out = "amin.out"},
                                            extreme_over<Reduction::Min>);
  add_with_copying_out(library, "max", "max.unary_out", extreme<Reduction::Max>);
  add_with_copying_out(library, "min", "min.unary_out", extreme<Reduction::Min>);
  add_structured<at::meta::structured_max_dim, 2>(library,
                                                  {.functional = "max.dim", .out = "max.dim_max"},
                                                  extreme_with_index<Reduction::ArgMax>);
  add_structured<at::meta::structured_min_dim, 2>(library,
                                                  {.functional = "min.dim", .out = "min.dim_min"},
                                                  extreme_with_index<Reduction::ArgMin>);
  add_structured<at::meta::structured_argmax>(
      library, {.functional = "argmax", .out = "argmax.out"}, index_of_extreme<Reduction::ArgMax>);
  add_structured<at::meta::structured_argmin>(
      library, {.functional = "argmin", .out = "argmin.out"}, index_of_extreme<Reduction::ArgMin>);
  add_structured<at::meta::structured_aminmax, 2>(
      library, {.functional = "aminmax", .out = "aminmax.out"}, both_extremes);
  add_operator(library, "_aminmax", [](const Tensor& self) { return at::aminmax(self); });
  add_operator(library, "_aminmax.dim", [](const Tensor& self, int64_t dim, bool keepdim) {
    return at::aminmax(self, dim, keepdim);
  });
}

void add_counts(torch::Library& library) {
  add_structured<at::meta::structured_any>(library, {.functional = "any", .out = "any.all_out"},
                                           truth<Reduction::Any>);
  add_structured<at::meta::structured_all>(library, {.functional = "all", .out = "all.all_out"},
                                           truth<Reduction::All>);
  add_structured<at::meta::structured_any_dim>(library, {.functional = "any.dim", .out = "any.out"},
                                               truth_along<Reduction::Any>);
  add_structured<at::meta::structured_all_dim>(library, {.functional = "all.dim", .out = "all.out"},
                                               truth_along<Reduction::All>);
  add_structured<at::meta::structured_any_dims>(
      library, {.functional = "any.dims", .out = "any.dims_out"}, truth_over<Reduction::Any>);
  add_structured<at::meta::structured_all_dims>(
      library, {.functional = "all.dims", .out = "all.dims_out"}, truth_over<Reduction::All>);
  add_operator(library, "count_nonzero.dim_IntList", count_nonzero);
  add_operator(library, "equal", equal);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_totals(library);
  add_extremes(library);
  add_counts(library);
}

}  // namespace keel::aten
