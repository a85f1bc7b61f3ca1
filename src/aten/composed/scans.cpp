// Scans of float64 and complex numbers.
#include <ATen/ops/cummax.h>
#include <ATen/ops/cummin.h>

#include "aten/composed/ordering.h"
#include "aten/composed/scan.h"

namespace keel::aten {
namespace {

using OptionalType = std::optional<at::ScalarType>;

Tensor cumsum(const Tensor& self, int64_t dim, OptionalType dtype) {
  const Tensor terms = as_total(self, dtype);
  const auto native = [&](const Tensor& reals) { return reals.cumsum(dim, reals.scalar_type()); };
  if (terms.is_complex()) return on_parts(terms, native);
  if (terms.itemsize() < 8 && terms.is_floating_point()) return native(terms);
  return scan(terms, dim, [](const Tensor& a, const Tensor& b, int64_t) { return a.add(b); });
}

Tensor cumprod(const Tensor& self, int64_t dim, OptionalType dtype) {
  return scan(as_total(self, dtype), dim,
              [](const Tensor& a, const Tensor& b, int64_t) { return a.mul(b); });
}

Tensor log_cumsum_exp(const Tensor& self, int64_t dim) {
  require(self.scalar_type() == at::kDouble, "only float64 has this scan");
  return scan(self, dim, [](const Tensor& a, const Tensor& b, int64_t) { return a.logaddexp(b); });
}

template <bool kLargest>
std::tuple<Tensor, Tensor> running_extreme(const Tensor& self, const Tensor& /*values*/,
                                           const Tensor& /*indices*/, int64_t dim) {
  const Tensor keys = comparison_keys(self, kLargest);
  const Tensor positions = std::get<1>(kLargest ? at::cummax(keys, dim) : at::cummin(keys, dim));
  return {self.gather(dim, positions), positions};
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, /*library*/) {
  compose({"cumsum", "cumsum_", "cumsum.out"}, cumsum);
  compose({"cumprod", "cumprod_", "cumprod.out"}, cumprod);
  compose({"_logcumsumexp", "_logcumsumexp.out"}, log_cumsum_exp);
  compose({"_cummax_helper"}, running_extreme<true>);
  compose({"_cummin_helper"}, running_extreme<false>);
}

}  // namespace
}  // namespace keel::aten
