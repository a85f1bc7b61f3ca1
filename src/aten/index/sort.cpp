// Sorting, and the order statistics that follow from it.
#include "ops/sort/sort.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/sort_meta.h>
#include <ATen/ops/topk_meta.h>

#include <limits>
#include <tuple>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

// The outputs may be shorter than `self` along `dim`.
void sort_into(const Tensor& self, int64_t dim, bool descending, const Tensor& values,
               const Tensor& indices) {
  TORCH_CHECK_TYPE(!self.is_complex(), "Sorting does not support complex dtypes");
  at::assert_no_internal_overlap(values);
  at::assert_no_internal_overlap(indices);
  if (self.dim() == 0) {
    values.copy_(self);
    indices.zero_();
    return;
  }
  const Tensor input = apart_from(indices, apart_from(values, self));
  ops::sort(stream_of(self), view_of(input), at::maybe_wrap_dim(dim, self.dim()), descending,
            view_of(values), view_of(indices));
}

void sort(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim, bool descending,
          const Tensor& values, const Tensor& indices) {
  sort_into(self, dim, descending, values, indices);
}

void topk(const Tensor& self, int64_t /*k*/, int64_t dim, bool largest, bool /*sorted*/,
          const Tensor& values, const Tensor& indices) {
  sort_into(self, dim, largest, values, indices);
}

// One element of each row along a dimension, chosen by its rank in the sorted row.
class OrderStatistic {
 public:
  OrderStatistic(const char* op, Outputs& outputs, const Tensor& self, int64_t dim, bool keepdim)
      : input_(as_vector_if_scalar(self)), dim_(at::maybe_wrap_dim(dim, self.dim())) {
    TORCH_CHECK_INDEX(length() > 0, op, "(): Expected reduction dim ", dim_,
                      " to have non-zero size.");
    const bool kept = keepdim && self.dim() > 0;
    at::DimVector sizes(input_.sizes());
    sizes[dim_] = 1;
    if (!kept) sizes.erase(sizes.begin() + dim_);
    values_ = make_output(outputs, sizes, self.options(), {&self}, 0);
    indices_ = make_output(outputs, sizes, self.options().dtype(at::kLong), {&self}, 1);
    if (kept) return;
    values_ = values_.unsqueeze(dim_);
    indices_ = indices_.unsqueeze(dim_);
  }

  int64_t dim() const { return dim_; }
  int64_t length() const { return input_.size(dim_); }

  void choose(int64_t rank) const {
    const auto [values, indices] = input_.topk(rank + 1, dim_, false);
    values_.copy_(values.narrow(dim_, rank, 1));
    indices_.copy_(indices.narrow(dim_, rank, 1));
  }

  // `find_rank` gets the sorted rows.
  template <class FindRank>
  void choose_by(FindRank find_rank) const {
    const auto [values, indices] = input_.sort(dim_);
    const Tensor rank = find_rank(values);
    values_.copy_(values.gather(dim_, rank));
    indices_.copy_(indices.gather(dim_, rank));
  }

 private:
  Tensor input_;
  int64_t dim_;
  Tensor values_;
  Tensor indices_;
};

void kthvalue(Outputs& outputs, const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  const OrderStatistic statistic("kthvalue", outputs, self, dim, keepdim);
  TORCH_CHECK(k >= 1 && k <= statistic.length(),
              "kthvalue(): selected number k out of range for dimension ", statistic.dim());
  statistic.choose(k - 1);
}

template <bool IgnoreNan>
void median_along(Outputs& outputs, const Tensor& self, int64_t dim, bool keepdim) {
  const OrderStatistic statistic("median", outputs, self, dim, keepdim);
  const int64_t length = statistic.length();
  if (!self.is_floating_point()) return statistic.choose((length - 1) / 2);
  statistic.choose_by([&](const Tensor& sorted) {
    // NaNs come last, so the first has the rank `numbers`.
    const Tensor numbers = sorted.eq(sorted).sum(statistic.dim(), true);
    if (!IgnoreNan) return numbers.masked_fill(numbers.eq(length), (length - 1) / 2);
    return numbers.masked_fill(numbers.eq(0), length).sub_(1).div_(2, "trunc");
  });
}

template <bool IgnoreNan>
Tensor median(const Tensor& self) {
  if (self.numel() == 0) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    return at::full({}, nan, self.options().dtype(at::kFloat)).to(self.scalar_type());
  }
  Outputs outputs;
  median_along<IgnoreNan>(outputs, self.reshape(self.numel()), 0, false);
  return outputs.take(0);
}

// As on the CPU: the least of the most frequent values, at its last position.
void mode(Outputs& outputs, const Tensor& self, int64_t dim, bool keepdim) {
  const OrderStatistic statistic("mode", outputs, self, dim, keepdim);
  statistic.choose_by([&](const Tensor& sorted) {
    const Tensor rows = sorted.transpose(statistic.dim(), -1);
    const Tensor ranks = at::arange(statistic.length(), self.options().dtype(at::kLong));
    const Tensor starts = ranks.expand(rows.sizes()).masked_fill(rows.eq(rows.roll(1, -1)), 0);
    const Tensor run_lengths = ranks.sub(std::get<0>(starts.cummax(-1)));
    return run_lengths.argmax(-1, true).transpose(statistic.dim(), -1);
  });
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured_sort_stable, 2>(
      library, {.functional = "sort.stable", .out = "sort.values_stable"}, sort, kMovesBits);
  add_structured<at::meta::structured_topk, 2>(
      library, {.functional = "topk", .out = "topk.values"}, topk, kMovesBits);
  add_forms<2>(library, {.functional = "kthvalue", .out = "kthvalue.values"}, kthvalue, kMovesBits);
  add_forms<2>(library, {.functional = "median.dim", .out = "median.dim_values"},
               median_along<false>, kMovesBits);
  add_forms<2>(library, {.functional = "nanmedian.dim", .out = "nanmedian.dim_values"},
               median_along<true>, kMovesBits);
  add_operator(library, "median", median<false>, kMovesBits);
  add_operator(library, "nanmedian", median<true>, kMovesBits);
  add_forms<2>(library, {.functional = "mode", .out = "mode.values"}, mode, kMovesBits);
}

}  // namespace keel::aten
