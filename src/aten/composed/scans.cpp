// Scans of float64 and complex numbers, and the scatters that add them up.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/cummax.h>
#include <ATen/ops/cummin.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/real.h>

#include "aten/composed/compositions.h"
#include "aten/composed/ordering.h"

namespace keel::aten {
namespace {

using at::IntArrayRef;
using OptionalType = std::optional<at::ScalarType>;

// Each step doubles the reach of every element. `combine` gets the earlier ones, the later ones and
// their distance.
template <class Combine>
Tensor scan(const Tensor& self, int64_t dim, const Combine& combine) {
  Tensor result = self.clone(at::MemoryFormat::Contiguous);
  const int64_t count = (self.dim() == 0 ? self.unsqueeze(0) : self).size(dim);
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const Tensor later = result.narrow(dim, reach, count - reach);
    later.copy_(combine(result.narrow(dim, 0, count - reach), later, reach));
  }
  return result;
}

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

// Each element's place in row-major order. Reading from these, the way that a scatter's gradient
// would, gives the places that it writes.
Tensor places_in(IntArrayRef sizes, const Tensor& like) {
  return at::arange(c10::multiply_integers(sizes), like.options().dtype(at::kLong)).view(sizes);
}

// A copy of `self`, with each of `values` added at its place.
Tensor accumulate(const Tensor& self, const Tensor& places, const Tensor& values) {
  require(self.dtype() == values.dtype() && at::is_expandable_to(values.sizes(), places.sizes()),
          "the values do not suit their places");
  const Tensor terms = values.to(self.device()).expand(places.sizes()).flatten();
  if (self.is_complex()) {
    const auto add = [&](const Tensor& to, const Tensor& from) {
      return to.flatten().index_add(0, places.flatten(), from).view(self.sizes());
    };
    return at::complex(add(at::real(self), at::real(terms)), add(at::imag(self), at::imag(terms)));
  }
  Tensor result = self.clone(at::MemoryFormat::Contiguous);
  const Tensor flat = result.view(-1);
  const auto [keys, order] = places.flatten().sort(/*stable=*/std::optional(true), 0);
  const Tensor sums =
      scan(terms.index_select(0, order), 0,
           [&runs = keys](const Tensor& a, const Tensor& b, int64_t reach) {
             return at::where(runs.slice(0, reach).eq(runs.slice(0, 0, -reach)), a.add(b), b);
           });
  // Of several values for one place the last wins, and that is the sum of the run.
  flat.index_copy_(0, keys, flat.index_select(0, keys).add(sums));
  return result;
}

Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const at::Scalar& alpha) {
  const Tensor places = places_in(self.sizes(), self).index_select(dim, index);
  require(
      places.numel() == source.numel() && (source.dim() == 0 || places.sizes() == source.sizes()),
      "the source does not match the index");
  return accumulate(self, places, alpha.equal(1) ? source : source.mul(alpha));
}

Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  if (index.numel() == 0) return self.clone();
  const Tensor places = places_in(self.sizes(), self).gather(dim, index);
  require(std::max<int64_t>(source.dim(), 1) == std::max<int64_t>(index.dim(), 1),
          "the source does not match the index");
  Tensor corner = source.dim() == 0 ? source.unsqueeze(0) : source;
  for (int64_t i = 0; i < corner.dim(); ++i) {
    corner = corner.narrow(i, 0, index.dim() == 0 ? 1 : index.size(i));
  }
  return accumulate(self, places, corner.reshape(places.sizes()));
}

Tensor index_put(const Tensor& self, const c10::List<std::optional<Tensor>>& indices,
                 const Tensor& values, bool accumulates) {
  require(accumulates, "only sums are composed");
  return accumulate(self, places_in(self.sizes(), self).index(indices), values);
}

Tensor put(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulates) {
  require(accumulates, "only sums are composed");
  return accumulate(self, places_in(self.sizes(), self).take(index), source.reshape(index.sizes()));
}

Tensor unfold_backward(const Tensor& grad, IntArrayRef sizes, int64_t dim, int64_t size,
                       int64_t step) {
  return accumulate(grad.new_zeros(sizes), places_in(sizes, grad).unfold(dim, size, step), grad);
}

Tensor embedding_backward(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t padding,
                          bool by_frequency) {
  require(!by_frequency, "no scaling by frequency");
  const int64_t width = grad.size(-1);
  const Tensor sums = grad.new_zeros({rows, width})
                          .index_add_(0, indices.flatten(), grad.reshape({indices.numel(), width}));
  if (padding >= 0) sums[padding].zero_();
  return sums;
}

template <bool kReflects>
Tensor padded_places(const Tensor& self, IntArrayRef padding) {
  return at::pad(places_in(self.sizes(), self), padding, kReflects ? "reflect" : "replicate");
}

template <bool kReflects>
Tensor pad(const Tensor& self, IntArrayRef padding) {
  return self.take(padded_places<kReflects>(self, padding));
}

template <bool kReflects>
Tensor pad_backward(const Tensor& grad, const Tensor& self, IntArrayRef padding) {
  return accumulate(self.new_zeros(self.sizes()), padded_places<kReflects>(self, padding), grad);
}

template <bool kReflects>
void compose_pads(const std::string& kind) {
  for (const char* rank : {"1d", "2d", "3d"}) {
    const std::string name = kind + "_pad" + rank;
    compose({name.c_str(), (name + ".out").c_str()}, pad<kReflects>);
    compose({(name + "_backward").c_str(), (name + "_backward.grad_input").c_str()},
            pad_backward<kReflects>);
  }
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, /*library*/) {
  compose({"cumsum", "cumsum_", "cumsum.out"}, cumsum);
  compose({"cumprod", "cumprod_", "cumprod.out"}, cumprod);
  compose({"_logcumsumexp", "_logcumsumexp.out"}, log_cumsum_exp);
  compose({"_cummax_helper"}, running_extreme<true>);
  compose({"_cummin_helper"}, running_extreme<false>);

  compose({"index_add", "index_add_", "index_add.out"}, index_add);
  compose({"scatter_add", "scatter_add_", "scatter_add.out"}, scatter_add);
  compose({"_index_put_impl_"}, index_put);
  compose({"put_"}, put);
  compose({"unfold_backward"}, aten::unfold_backward);
  compose({"embedding_dense_backward"}, aten::embedding_backward);
  compose_pads<true>("reflection");
  compose_pads<false>("replication");
}

}  // namespace
}  // namespace keel::aten
