// Counting values in bins.
#include <ATen/ops/aminmax.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

using Range = std::pair<double, double>;
using OptionalRanges = std::optional<at::ArrayRef<double>>;
using OptionalTensor = std::optional<Tensor>;

// Waits for the device.
Tensor extremes_on_host(const Tensor& values) {
  const auto [least, greatest] = at::aminmax(values);
  return at::stack({least, greatest}).cpu();
}

Range range_of(const Tensor& values) {
  const Tensor extremes = extremes_on_host(values);
  return {extremes[0].item<double>(), extremes[1].item<double>()};
}

// The sum of the weights in each bin. Elements whose bin is `count` are left out.
Tensor totals(const Tensor& bins, int64_t count, const Tensor& weights) {
  return weights.new_zeros({count + 1})
      .index_add_(0, bins, weights.expand(bins.sizes()))
      .narrow(0, 0, count);
}

Tensor counts(const Tensor& bins, int64_t count) {
  return totals(bins, count, bins.new_ones({}, at::kLong));
}

Tensor bincount(const Tensor& self, const OptionalTensor& weights, int64_t minlength) {
  constexpr const char* kBadInput = "bincount only supports 1-d non-negative integral inputs.";
  TORCH_CHECK_NOT_IMPLEMENTED(at::isIntegralType(self.scalar_type(), false), kBadInput);
  TORCH_CHECK(minlength >= 0, "minlength should be >= 0");
  TORCH_CHECK(self.dim() == 1, kBadInput);
  if (self.numel() == 0) return self.new_zeros({minlength}, at::kLong);
  const bool weighted = weights && weights->defined();
  TORCH_CHECK(!weighted || weights->sizes() == self.sizes(),
              "weights should be 1-d and have the same length as input");
  const Tensor extremes = extremes_on_host(self);
  TORCH_CHECK(extremes[0].item<int64_t>() >= 0, kBadInput);
  const auto greatest = extremes[1].item<int64_t>();
  TORCH_CHECK(greatest < std::numeric_limits<int64_t>::max() - 1,
              "maximum value of input overflowed, it should be < ",
              std::numeric_limits<int64_t>::max() - 1, " but got ", greatest);
  const int64_t count = std::max(greatest + 1, minlength);
  const Tensor bins = self.to(at::kLong);
  if (!weighted) return counts(bins, count);
  if (weights->scalar_type() == at::kFloat) return totals(bins, count, *weights);
  if (weights->is_floating_point()) throw Unsupported("these weights are summed in float64");
  return totals(bins, count, weights->to(at::kLong)).to(at::kDouble);
}

void histc(Outputs& outputs, const Tensor& self, int64_t count, const at::Scalar& min,
           const at::Scalar& max) {
  TORCH_CHECK(count > 0, "torch.histogram(): bins must be > 0, but got ", count,
              " for dimension 0");
  auto [low, high] = Range(min.toDouble(), max.toDouble());
  if (low == high && self.numel() > 0) std::tie(low, high) = range_of(self);
  if (low == high) std::tie(low, high) = Range(low - 1, high + 1);
  TORCH_CHECK(std::isfinite(low) && std::isfinite(high), "torch.histc: range of [", low, ", ", high,
              "] is not finite");
  TORCH_CHECK(low < high, "torch.histc: max must be larger than min");

  // Each step rounds to the input's type, as on the CPU, so that values near an edge agree.
  const Tensor flat = self.reshape(self.numel());
  const Tensor values = flat.is_floating_point() ? flat : flat.to(at::kFloat);
  const Tensor first = scalar_like(values, low);
  const Tensor last = scalar_like(values, high);
  const Tensor position = values.sub(first).mul_(count).div_(last.sub(first));
  const Tensor outside = values.ge(first).logical_and_(values.le(last)).logical_not_();
  const Tensor bins = position.to(at::kLong).clamp_(0, count - 1).masked_fill_(outside, count);
  make_output(outputs, {count}, self.options(), {}).copy_(counts(bins, count));
}

// `points` has its coordinates in the last dimension. Returns them as a matrix.
Tensor checked_points(const Tensor& points, size_t binned_dims) {
  TORCH_CHECK(points.dim() >= 2,
              "torch.histogramdd: input tensor should have at least 2 dimensions, but got ",
              points.dim());
  TORCH_CHECK(std::cmp_equal(binned_dims, points.size(-1)),
              "histogramdd: The size of bins must be equal to the innermost dimension of the "
              "input.");
  TORCH_CHECK_NOT_IMPLEMENTED(points.is_floating_point(), "\"histogramdd\" not implemented for '",
                              points.scalar_type(), "'");
  return points.flatten(0, -2);
}

std::vector<Tensor> even_edges(const Tensor& self, at::IntArrayRef bins, OptionalRanges ranges,
                               const OptionalTensor& /*weight*/, bool /*density*/) {
  const Tensor points = checked_points(self, bins.size());
  TORCH_CHECK(!ranges || ranges->size() == 2 * bins.size(), "torch.histogramdd: for a ",
              bins.size(), "-dimensional histogram range should have ", 2 * bins.size(),
              " elements, but got ", ranges->size());
  std::vector<Tensor> edges;
  for (int64_t dim = 0; dim < std::ssize(bins); ++dim) {
    auto [low, high] = ranges               ? Range((*ranges)[2 * dim], (*ranges)[(2 * dim) + 1])
                       : points.numel() > 0 ? range_of(points.select(1, dim))
                                            : Range(0, 1);
    TORCH_CHECK(std::isfinite(low) && std::isfinite(high), "torch.histogramdd: dimension ", dim,
                "'s range [", low, ", ", high, "] is not finite");
    TORCH_CHECK(low <= high, "torch.histogramdd: min should not exceed max, but got min ", low,
                " max ", high, " for dimension ", dim);
    if (low == high) std::tie(low, high) = Range(low - 0.5, high + 0.5);
    edges.push_back(at::linspace(low, high, bins[dim] + 1, self.options()));
  }
  return edges;
}

void check_edges(const Tensor& points, const Tensor& edges, int64_t dim) {
  TORCH_CHECK(edges.dtype() == points.dtype(),
              "torch.histogramdd: input tensor and bins tensors should have the same dtype, but "
              "got input with dtype ",
              points.dtype(), " and bins for dimension ", dim, " with dtype ", edges.dtype());
  TORCH_CHECK(edges.dim() == 1,
              "torch.histogramdd: bins tensor should have one dimension, but got ", edges.dim(),
              " dimensions in the bins tensor for dimension ", dim);
  TORCH_CHECK(edges.numel() > 1, "torch.histogram(): bins must be > 0, but got ", edges.numel() - 1,
              " for dimension ", dim);
}

Tensor checked_weights(const Tensor& points, const OptionalTensor& weight) {
  if (!weight || !weight->defined()) return points.new_ones({}, at::kFloat);
  TORCH_CHECK(weight->dtype() == points.dtype(),
              "torch.histogramdd: if weight tensor is provided, input tensor and weight tensor "
              "should have the same dtype, but got input(",
              points.dtype(), "), and weight(", weight->dtype(), ")");
  TORCH_CHECK(
      as_vector_if_scalar(*weight).sizes() == points.sizes().slice(0, points.dim() - 1),
      "torch.histogramdd: if weight tensor is provided it should have the same shape as the "
      "input tensor excluding its innermost dimension, but got input with shape ",
      points.sizes(), " and weight with shape ", weight->sizes());
  return weight->flatten().to(at::kFloat);
}

Tensor histogram_in_edges(const Tensor& self, at::TensorList edges, const OptionalTensor& weight,
                          bool density) {
  const Tensor points = checked_points(self, edges.size());
  const Tensor weights = checked_weights(self, weight);
  const Tensor bins = points.new_zeros({points.size(0)}, at::kLong);
  const Tensor inside = points.new_ones({points.size(0)}, at::kBool);
  Tensor volumes = weights.new_ones({});
  for (int64_t dim = 0; dim < std::ssize(edges); ++dim) {
    const Tensor& edge = edges[dim];
    check_edges(points, edge, dim);
    const Tensor values = points.select(1, dim);
    inside.logical_and_(values.ge(edge[0])).logical_and_(values.le(edge[-1]));
    bins.mul_(edge.numel() - 1).add_(at::searchsorted(edge.slice(0, 1, -1), values, false, true));
    volumes = volumes.unsqueeze(-1).mul(edge.diff());
  }
  bins.masked_fill_(inside.logical_not_(), volumes.numel());
  const Tensor histogram = totals(bins, volumes.numel(), weights).view(volumes.sizes());
  if (density) histogram.div_(histogram.sum()).div_(volumes);
  return histogram.to(self.scalar_type());
}

Tensor histogram_in_even_bins(const Tensor& self, at::IntArrayRef bins, OptionalRanges ranges,
                              const OptionalTensor& weight, bool density) {
  return histogram_in_edges(self, even_edges(self, bins, ranges, weight, density), weight, density);
}

void histogram(Outputs& outputs, const Tensor& self, const Tensor& edges,
               const OptionalTensor& weight, bool density) {
  const OptionalTensor flat = weight && weight->defined() ? weight->flatten() : Tensor();
  const Tensor result = histogram_in_edges(self.reshape({self.numel(), 1}), edges, flat, density);
  make_output(outputs, result.sizes(), self.options(), {}, 0).copy_(result);
  make_output(outputs, edges.sizes(), self.options(), {}, 1).copy_(edges);
}

void even_histogram(Outputs& outputs, const Tensor& self, int64_t count, OptionalRanges range,
                    const OptionalTensor& weight, bool density) {
  const auto edges = even_edges(self.reshape({self.numel(), 1}), count, range, weight, density);
  histogram(outputs, self, edges[0], weight, density);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "bincount", bincount);
  add_forms(library, {.functional = "histc", .out = "histc.out"}, histc);
  add_forms<2>(library, {.functional = "histogram.bins_tensor", .out = "histogram.bins_tensor_out"},
               histogram);
  add_forms<2>(library, {.functional = "histogram.bin_ct", .out = "histogram.bin_ct_out"},
               even_histogram);
  add_operator(library, "_histogramdd_bin_edges", even_edges);
  add_operator(library, "_histogramdd_from_bin_cts", histogram_in_even_bins);
  add_operator(library, "_histogramdd_from_bin_tensors", histogram_in_edges);
}

}  // namespace keel::aten
