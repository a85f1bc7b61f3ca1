// Distinct elements and slices. Every NaN differs from every other, as on the CPU.
#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>

#include <algorithm>
#include <tuple>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

using Result = std::tuple<Tensor, Tensor, Tensor>;  // values, inverse, counts

// Whether each element differs from the one before it along `dim`. The first always does.
Tensor differs_from_previous(const Tensor& tensor, int64_t dim) {
  Tensor differs = at::ones_like(tensor, at::kBool);
  differs.slice(dim, 1).copy_(tensor.slice(dim, 1).ne(tensor.slice(dim, 0, -1)));
  return differs;
}

// Numbers the runs along the last dimension, and undoes the sort that gave `order`, if any.
Tensor run_numbers(const Tensor& heads, const Tensor& order) {
  const Tensor numbers = heads.cumsum(-1).sub_(1);
  return order.defined() ? at::empty_like(numbers).scatter_(-1, order, numbers) : numbers;
}

// `heads` marks the slices of `grouped` along dimension 0 that start a run of equal ones.
Result summarise_runs(const Tensor& grouped, const Tensor& heads, const Tensor& order,
                      bool return_inverse, bool return_counts) {
  const Tensor starts = heads.nonzero().select(1, 0);
  Tensor counts = starts.new_empty({0});
  if (return_counts && starts.numel() > 0) {
    counts = at::cat({starts.slice(0, 1), starts.new_full({1}, heads.numel())}).sub_(starts);
  }
  return {grouped.index_select(0, starts),
          return_inverse ? run_numbers(heads, order) : starts.new_empty({0}), counts};
}

Result unique_elements(const Tensor& self, bool consecutive, bool return_inverse,
                       bool return_counts) {
  Tensor flat = self.reshape(self.numel());
  Tensor order;
  if (!consecutive) std::tie(flat, order) = flat.sort();
  auto [values, inverse, counts] =
      summarise_runs(flat, differs_from_previous(flat, 0), order, return_inverse, return_counts);
  return {values, return_inverse ? inverse.view(self.sizes()) : inverse, counts};
}

// The order that sorts a matrix's rows. Each round replaces two columns by their joint rank.
Tensor lexicographic_order(const Tensor& matrix) {
  Tensor keys = matrix.t();
  while (true) {
    const auto [sorted, order] = keys.sort(-1);
    const int64_t columns = keys.size(0);
    if (columns == 1) return order.select(0, 0);
    const Tensor ranks = run_numbers(differs_from_previous(sorted, -1), order);
    keys = ranks.slice(0, 0, columns, 2).mul(matrix.size(0));
    keys.slice(0, 0, columns / 2).add_(ranks.slice(0, 1, columns, 2));
  }
}

// The CPU gives the inverse and the counts whether or not they are asked for.
Result unique_slices(const Tensor& self, int64_t dim, bool consecutive) {
  const int64_t length = self.size(dim);
  const auto empty_dims = std::ranges::count(self.sizes(), 0);
  if (length == 0) {
    TORCH_CHECK(empty_dims == 1,
                "Number of zero sized dimensions is more than one, so unique cannot be applied ");
    return {self.new_empty(self.sizes()), self.new_empty({0}, at::kLong),
            self.new_empty({0}, at::kLong)};
  }
  TORCH_CHECK(
      empty_dims == 0,
      "There are 0 sized dimensions, and they aren't selected, so unique cannot be applied");
  Tensor slices = self.movedim(dim, 0);
  Tensor order;
  if (!consecutive) {
    order = lexicographic_order(slices.reshape({length, -1}));
    slices = slices.index_select(0, order);
  }
  const Tensor heads = differs_from_previous(slices, 0).reshape({length, -1}).any(1);
  auto [values, inverse, counts] = summarise_runs(slices, heads, order, true, true);
  return {values.movedim(0, dim), inverse, counts};
}

std::tuple<Tensor, Tensor> unique(const Tensor& self, bool /*sorted*/, bool return_inverse) {
  auto [values, inverse, counts] = unique_elements(self, false, return_inverse, false);
  return {values, inverse};
}

Result unique_with_counts(const Tensor& self, bool /*sorted*/, bool return_inverse,
                          bool return_counts) {
  return unique_elements(self, false, return_inverse, return_counts);
}

Result unique_dim(const Tensor& self, int64_t dim, bool /*sorted*/, bool /*return_inverse*/,
                  bool /*return_counts*/) {
  return unique_slices(self, dim, false);
}

Result unique_dim_consecutive(const Tensor& self, int64_t dim, bool /*return_inverse*/,
                              bool /*return_counts*/) {
  return unique_slices(self, dim, true);
}

Result unique_consecutive(const Tensor& self, bool return_inverse, bool return_counts,
                          std::optional<int64_t> dim) {
  if (dim && (*dim != 0 || self.dim() != 1)) return unique_slices(self, *dim, true);
  return unique_elements(self, true, return_inverse, return_counts);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "_unique", unique, kMovesBits);
  add_operator(library, "_unique2", unique_with_counts, kMovesBits);
  add_operator(library, "unique_dim", unique_dim, kMovesBits);
  add_operator(library, "unique_dim_consecutive", unique_dim_consecutive, kMovesBits);
  add_operator(library, "unique_consecutive", unique_consecutive, kMovesBits);
}

}  // namespace keel::aten
