// The steps of SyncBatchNorm, between which the ranks exchange statistics. PyTorch has them only
// for CUDA. Statistics are float32 for every type of input, as there.
#include <ATen/native/Resize.h>
#include <ATen/ops/full.h>
#include <ATen/ops/var_mean.h>
#include <ATen/ops/where.h>

#include <optional>
#include <tuple>

#include "aten/common/registry.h"

namespace keel::aten {
namespace {

using at::Tensor;
using Optional = std::optional<Tensor>;
using Pair = std::tuple<Tensor, Tensor>;

bool is_given(const Optional& tensor) { return tensor && tensor->defined(); }

// The channels are dimension 1 of an input.
class Channels {
 public:
  explicit Channels(const Tensor& input) : shape_(input.dim(), 1) {
    TORCH_CHECK(input.dim() >= 2, "Expected at least 2 input dimensions, but got ", input.dim());
    TORCH_CHECK(input.is_floating_point(), "batch norm is not implemented for ", input.dtype());
    shape_[1] = input.size(1);
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      if (dim != 1) others_.push_back(dim);
    }
  }

  at::IntArrayRef others() const { return others_; }

  // One value for each channel, ready to broadcast over the input.
  Tensor spread(const Tensor& values) const { return values.to(at::kFloat).reshape(shape_); }

  Tensor centred(const Tensor& input, const Tensor& mean) const {
    return input.to(at::kFloat).sub(spread(mean));
  }

  Tensor scale(const Tensor& invstd, const Optional& weight) const {
    return is_given(weight) ? spread(invstd).mul(spread(*weight)) : spread(invstd);
  }

 private:
  at::DimVector shape_;
  at::DimVector others_;
};

Tensor inverse_deviation(const Tensor& variance, double eps) {
  const Tensor invstd = variance.add(eps).rsqrt();
  return eps == 0 ? invstd.masked_fill(variance.eq(0), 0) : invstd;
}

Pair stats(const Tensor& input, double eps) {
  const Channels channels(input);
  const auto [variance, mean] = at::var_mean(input.to(at::kFloat), channels.others(), false);
  return {mean, inverse_deviation(variance, eps)};
}

void update(const Optional& running, const Tensor& value, double momentum) {
  if (!is_given(running)) return;
  running->copy_(running->to(at::kFloat).mul(1 - momentum).add(value, momentum));
}

// `means` and `invstds` have a row for each rank.
Pair gather_with_counts(const Tensor& /*input*/, const Tensor& means, const Tensor& invstds,
                        const Optional& running_mean, const Optional& running_var, double momentum,
                        double eps, const Tensor& counts) {
  TORCH_CHECK(means.dim() == 2 && means.sizes() == invstds.sizes(),
              "Expected mean and invstd of one shape (ranks, channels), but got ", means.sizes(),
              " and ", invstds.sizes());
  const Tensor weights = counts.to(at::kFloat).reshape({means.size(0), 1});
  const Tensor total = weights.sum();
  const Tensor mean = means.to(at::kFloat).mul(weights).sum(0).div(total);
  const Tensor variances =
      at::where(invstds.eq(0), 0, invstds.to(at::kFloat).square().reciprocal().sub(eps));
  const Tensor squares = variances.add(means.sub(mean).square()).mul(weights).sum(0);
  update(running_mean, mean, momentum);
  update(running_var, squares.div(total.sub(1)), momentum);
  return {mean, inverse_deviation(squares.div(total), eps)};
}

Pair gather(const Tensor& input, const Tensor& means, const Tensor& invstds,
            const Optional& running_mean, const Optional& running_var, double momentum, double eps,
            int64_t count) {
  const Tensor counts = at::full({means.size(0)}, count, means.options().dtype(at::kFloat));
  return gather_with_counts(input, means, invstds, running_mean, running_var, momentum, eps,
                            counts);
}

Tensor normalize(const Tensor& input, const Optional& weight, const Optional& bias,
                 const Tensor& mean, const Tensor& invstd, double /*eps*/) {
  const Channels channels(input);
  const Tensor scaled = channels.centred(input, mean).mul(channels.scale(invstd, weight));
  return (is_given(bias) ? scaled.add(channels.spread(*bias)) : scaled).to(input.scalar_type());
}

Tensor& normalize_out(const Tensor& input, const Optional& weight, const Optional& bias,
                      const Tensor& mean, const Tensor& invstd, double eps, Tensor& out) {
  at::native::resize_output(out, input.sizes());
  return out.copy_(normalize(input, weight, bias, mean, invstd, eps));
}

std::tuple<Tensor, Tensor, Tensor, Tensor> backward_sums(const Tensor& grad, const Tensor& input,
                                                         const Tensor& mean, const Tensor& invstd,
                                                         const Optional& weight, bool for_input,
                                                         bool for_weight, bool for_bias) {
  const Channels channels(input);
  const Tensor sum = grad.sum(channels.others(), false, at::kFloat);
  const Tensor centred_sum = channels.centred(input, mean).mul(grad).sum(channels.others());
  const at::ScalarType type = is_given(weight) ? weight->scalar_type() : at::kFloat;
  return {for_input ? sum : Tensor(), for_input ? centred_sum : Tensor(),
          for_weight ? centred_sum.mul(invstd).to(type) : Tensor(),
          for_bias ? sum.to(type, false, /*copy=*/true) : Tensor()};
}

Tensor backward(const Tensor& grad, const Tensor& input, const Tensor& mean, const Tensor& invstd,
                const Optional& weight, const Tensor& sum, const Tensor& centred_sum,
                const Tensor& counts) {
  const Channels channels(input);
  const Tensor total = counts.sum().to(at::kFloat);
  const Tensor slope = channels.spread(centred_sum.mul(invstd.square()).div(total));
  const Tensor centred_grad = channels.centred(grad, sum.div(total));
  return centred_grad.sub(channels.centred(input, mean).mul(slope))
      .mul(channels.scale(invstd, weight))
      .to(input.scalar_type());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "batch_norm_stats", stats);
  add_operator(library, "batch_norm_gather_stats", gather);
  add_operator(library, "batch_norm_gather_stats_with_counts", gather_with_counts);
  add_operator(library, "batch_norm_elemt", normalize);
  add_operator(library, "batch_norm_elemt.out", normalize_out);
  add_operator(library, "batch_norm_backward_reduce", backward_sums);
  add_operator(library, "batch_norm_backward_elemt", backward);
}

}  // namespace
}  // namespace keel::aten
