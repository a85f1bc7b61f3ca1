// Cumulative operators.
#include "ops/scan/scan.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cumprod_meta.h>
#include <ATen/ops/cumsum_meta.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

using ops::Scan;

void scan(Scan kind, const Tensor& self, int64_t dim, const Tensor& out,
          const Tensor& indices = {}) {
  at::assert_no_internal_overlap(out);
  const Tensor input = as_vector_if_scalar(out.is_same(self) ? self : apart_from(out, self));
  std::optional<View> positions;
  if (indices.defined()) positions = view_of(as_vector_if_scalar(indices));
  ops::scan(stream_of(self), kind, view_of(as_vector_if_scalar(out)), view_of(input),
            at::maybe_wrap_dim(dim, self.dim()), positions);
}

template <Scan Kind>
void accumulate(const Tensor& self, int64_t dim, std::optional<at::ScalarType> /*dtype*/,
                const Tensor& out) {
  scan(Kind, self, dim, out);
}

template <Scan Kind>
void running_extreme(const Tensor& self, Tensor& values, Tensor& indices, int64_t dim) {
  scan(Kind, self, dim, values, indices);
}

void logcumsumexp(Outputs& outputs, const Tensor& self, int64_t dim) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(), "\"logcumsumexp\" not implemented for '",
                              self.scalar_type(), "'");
  scan(Scan::LogSumExp, self, dim, make_output(outputs, self.sizes(), self.options(), {}));
}

Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size) {
  TORCH_CHECK(repeats.dim() == 1, "repeat_interleave only accept 1D vector as repeat");
  TORCH_CHECK(repeats.scalar_type() == at::kLong || repeats.scalar_type() == at::kInt,
              "repeats has to be Long or Int tensor");
  if (repeats.numel() == 0) return repeats.new_empty({0});
  const Tensor ends = repeats.cumsum(0);
  const Tensor summary = at::stack({repeats.min(), ends.select(0, -1)}).cpu();
  const auto total = summary[1].item<int64_t>();
  TORCH_CHECK(summary[0].item<int64_t>() >= 0, "repeats can not be negative");
  TORCH_CHECK(output_size.value_or(total) == total, "allocated size does not match required size");
  return at::searchsorted(ends, at::arange(total, ends.options()),
                          repeats.scalar_type() == at::kInt, true);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured_cumsum>(library, {"cumsum", "cumsum_", "cumsum.out"},
                                              accumulate<Scan::Sum>);
  add_structured<at::meta::structured_cumprod>(library, {"cumprod", "cumprod_", "cumprod.out"},
                                               accumulate<Scan::Product>);
  add_operator(library, "_cummax_helper", running_extreme<Scan::Max>);
  add_operator(library, "_cummin_helper", running_extreme<Scan::Min>);
  add_forms(library, {.functional = "_logcumsumexp", .out = "_logcumsumexp.out"}, logcumsumexp);
  add_operator(library, "repeat_interleave.Tensor", repeat_interleave);
}

}  // namespace keel::aten
