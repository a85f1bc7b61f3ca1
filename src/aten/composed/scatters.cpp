// Scatters that combine float64 or complex numbers, and the gradients that are such scatters.
#include <ATen/ExpandUtils.h>
#include <ATen/native/ReductionType.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/real.h>
#include <ATen/ops/where.h>

#include <limits>

#include "aten/composed/scan.h"

namespace keel::aten {
namespace {

using at::IntArrayRef;
using at::native::ReductionType;

// Each element's place in row-major order. Reading from these, the way that a scatter's gradient
// would, gives the places that it writes.
Tensor places_in(IntArrayRef sizes, const Tensor& like) {
  return at::arange(c10::multiply_integers(sizes), like.options().dtype(at::kLong)).view(sizes);
}

Tensor combined(ReductionType how, const Tensor& a, const Tensor& b) {
  if (how == ReductionType::PROD) return a.mul(b);
  if (how == ReductionType::MAX) return a.maximum(b);
  return how == ReductionType::MIN ? a.minimum(b) : a.add(b);
}

// A copy of `self`, with each of `values` added at its place, or combined in another way.
Tensor accumulate(const Tensor& self, const Tensor& places, const Tensor& values,
                  ReductionType how = ReductionType::SUM) {
  require(self.dtype() == values.dtype() && at::is_expandable_to(values.sizes(), places.sizes()),
          "the values do not suit their places");
  const Tensor terms = values.to(self.device()).expand(places.sizes()).flatten();
  if (self.is_complex() && how == ReductionType::SUM) {
    const auto add = [&](const Tensor& to, const Tensor& from) {
      return to.flatten().index_add(0, places.flatten(), from).view(self.sizes());
    };
    return at::complex(add(at::real(self), at::real(terms)), add(at::imag(self), at::imag(terms)));
  }
  Tensor result = self.clone(at::MemoryFormat::Contiguous);
  const Tensor flat = result.view(-1);
  const auto [keys, order] = places.flatten().sort(/*stable=*/std::optional(true), 0);
  const Tensor sums = scan(terms.index_select(0, order), 0,
                           [&runs = keys, how](const Tensor& a, const Tensor& b, int64_t reach) {
                             return at::where(runs.slice(0, reach).eq(runs.slice(0, 0, -reach)),
                                              combined(how, a, b), b);
                           });
  // Of several values for one place the last wins, and that is the sum of the run.
  flat.index_copy_(0, keys, combined(how, flat.index_select(0, keys), sums));
  return result;
}

Tensor reduce_into(const Tensor& self, const Tensor& places, const Tensor& values,
                   std::string_view name, bool include_self) {
  require(self.scalar_type() == at::kDouble, "only float64 is reduced here");
  const ReductionType how = at::native::get_reduction_enum(name);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double identity = how == ReductionType::PROD ? 1 : 0;
  if (how == ReductionType::MAX) identity = -kInfinity;
  if (how == ReductionType::MIN) identity = kInfinity;
  const Tensor counts = places.new_zeros({self.numel()})
                            .index_add_(0, places.flatten(), places.new_ones({places.numel()}))
                            .view(self.sizes());
  const Tensor start = include_self ? self : self.masked_fill(counts.gt(0), identity);
  const Tensor totals = accumulate(start, places, values, how);
  return how == ReductionType::MEAN ? totals.div(counts.add(include_self ? 1 : 0).clamp_min(1))
                                    : totals;
}

Tensor indexed_places(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  Tensor places = places_in(self.sizes(), self).index_select(dim, index);
  require(
      places.numel() == source.numel() && (source.dim() == 0 || places.sizes() == source.sizes()),
      "the source does not match the index");
  return places;
}

Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const at::Scalar& alpha) {
  return accumulate(self, indexed_places(self, dim, index, source),
                    alpha.equal(1) ? source : source.mul(alpha));
}

Tensor index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view how, bool include_self) {
  require(how != "sum", "index_add is for sums");
  return reduce_into(self, indexed_places(self, dim, index, source), source, how, include_self);
}

// The part of a scatter's source that its index covers.
Tensor scattered_part(const Tensor& source, const Tensor& index) {
  require(std::max<int64_t>(source.dim(), 1) == std::max<int64_t>(index.dim(), 1),
          "the source does not match the index");
  Tensor corner = source.dim() == 0 ? source.unsqueeze(0) : source;
  for (int64_t i = 0; i < corner.dim(); ++i) {
    corner = corner.narrow(i, 0, index.dim() == 0 ? 1 : index.size(i));
  }
  return corner.reshape(index.sizes());
}

Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  if (index.numel() == 0) return self.clone();
  const Tensor places = places_in(self.sizes(), self).gather(dim, index);
  return accumulate(self, places, scattered_part(source, index));
}

Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view how, bool include_self) {
  if (index.numel() == 0) return self.clone();
  const Tensor places = places_in(self.sizes(), self).gather(dim, index);
  return reduce_into(self, places, scattered_part(source, index), how, include_self);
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
  compose({"index_add", "index_add_", "index_add.out"}, index_add);
  compose({"scatter_add", "scatter_add_", "scatter_add.out"}, scatter_add);
  compose({"index_reduce", "index_reduce_", "index_reduce.out"}, index_reduce);
  compose({"scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"}, scatter_reduce);
  compose({"_index_put_impl_"}, index_put);
  compose({"put_"}, put);
  compose({"unfold_backward"}, aten::unfold_backward);
  compose({"embedding_dense_backward"}, aten::embedding_backward);
  compose_pads<true>("reflection");
  compose_pads<false>("replication");
}

}  // namespace
}  // namespace keel::aten
