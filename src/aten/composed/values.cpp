// Ranges, random numbers, softmax and the squared error, in float64 and complex numbers.
#include <ATen/core/Reduction.h>
#include <ATen/native/RangeUtils.h>
#include <ATen/ops/_fused_rms_norm_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/pow.h>

#include <cmath>
#include <numbers>

#include "aten/composed/compositions.h"

namespace keel::aten {
namespace {

using at::Scalar;
using OptionalGenerator = std::optional<at::Generator>;

// 0, 1, 2 and so on, in the type of `like`.
Tensor counting(int64_t count, const Tensor& like) {
  return at::arange(count, like.options().dtype(at::kLong)).to(like.scalar_type());
}

Tensor range(const Scalar& start, const Scalar& end, const Scalar& step, const Tensor& out) {
  require(out.scalar_type() == at::kDouble, "only float64 has this range");
  return counting(at::native::compute_arange_size<double>(start, end, step), out)
      .mul(step)
      .add(start);
}

// The second half counts back from the end, so that both ends are exact.
Tensor evenly_spaced(const Scalar& start, const Scalar& end, int64_t steps, const Tensor& out) {
  require(steps >= 0 && (out.is_floating_point() || out.is_complex()), "no such range");
  if (steps <= 1) return out.new_full({steps}, start);
  const c10::complex<double> gap =
      (end.toComplexDouble() - start.toComplexDouble()) / static_cast<double>(steps - 1);
  const Scalar step = out.is_complex() ? Scalar(gap) : Scalar(gap.real());
  Tensor result = counting(steps, out);
  result.slice(0, 0, steps / 2).mul_(step).add_(start);
  result.slice(0, steps / 2).sub_(steps - 1).mul_(step).add_(end);
  return result;
}

Tensor powers(const Scalar& start, const Scalar& end, int64_t steps, double base,
              const Tensor& out) {
  return at::pow(base, evenly_spaced(start, end, steps, out));
}

Tensor empty_part(const Tensor& complex) {
  return complex.new_empty(complex.sizes(), c10::toRealValueType(complex.scalar_type()));
}

// Multiples of 2^-53 in [0, 1).
Tensor fractions(const Tensor& like, const OptionalGenerator& generator) {
  require(like.scalar_type() == at::kDouble, "only float64 is drawn here");
  const Tensor digits =
      like.new_empty(like.sizes(), at::kLong).random_(0, int64_t{1} << 53U, generator);
  return digits.to(at::kDouble).mul(0x1p-53);
}

Tensor uniform(const Tensor& self, double from, double to, OptionalGenerator generator) {
  if (self.is_complex()) {
    const Tensor real = empty_part(self).uniform_(from, to, generator);
    return at::complex(real, empty_part(self).uniform_(from, to, generator));
  }
  require(from <= to && std::isfinite(to - from), "no such interval");
  const Tensor values = fractions(self, generator).mul(to - from).add(from);
  return values.masked_fill(values.eq(to), from);
}

// By Box and Muller's transform.
Tensor gaussian(const Tensor& self, double mean, double deviation, OptionalGenerator generator) {
  if (self.is_complex()) {
    const double each = deviation / std::numbers::sqrt2;
    const Tensor real = empty_part(self).normal_(mean, each, generator);
    return at::complex(real, empty_part(self).normal_(mean, each, generator));
  }
  require(deviation >= 0, "a deviation cannot be negative");
  const Tensor radius = fractions(self, generator).neg().log1p().mul(-2).sqrt();
  return fractions(self, generator)
      .mul(2 * std::numbers::pi)
      .cos()
      .mul(radius)
      .mul(deviation)
      .add(mean);
}

// The result is contiguous, as that of PyTorch's softmax is.
Tensor below_largest(const Tensor& self, int64_t dim) {
  require(self.scalar_type() == at::kDouble, "only float64 has this softmax");
  return self.numel() == 0 ? self : self.sub(self.amax(dim, true)).contiguous();
}

// Dropout draws its mask this way.
Tensor coin_flips(const Tensor& self, double chance, OptionalGenerator generator) {
  require(chance >= 0 && chance <= 1, "no such probability");
  return fractions(self, generator).lt(chance).to(at::kDouble);
}

Tensor reduced(const Tensor& losses, int64_t reduction) {
  if (reduction == at::Reduction::None) return losses;
  return reduction == at::Reduction::Mean ? losses.mean() : losses.sum();
}

void compose_layers() {
  compose(
      {"_fused_rms_norm"}, +[](const Tensor& self, at::IntArrayRef shape,
                               const std::optional<Tensor>& weight, std::optional<double> eps) {
        return at::compositeimplicitautograd::_fused_rms_norm(self, shape, weight, eps);
      });
  compose(
      {"_softmax", "_softmax.out"}, +[](const Tensor& self, int64_t dim) {
        const Tensor weights = below_largest(self, dim).exp();
        return weights.div(weights.sum(dim, true));
      });
  compose(
      {"_log_softmax", "_log_softmax.out"}, +[](const Tensor& self, int64_t dim) {
        const Tensor shifted = below_largest(self, dim);
        return shifted.sub(shifted.exp().sum(dim, true).log());
      });
  compose(
      {"_softmax_backward_data"}, +[](const Tensor& grad, const Tensor& result, int64_t dim) {
        return grad.sub(grad.mul(result).sum(dim, true)).mul(result);
      });
  compose(
      {"_log_softmax_backward_data"}, +[](const Tensor& grad, const Tensor& result, int64_t dim) {
        return grad.sub(result.exp().mul(grad.sum(dim, true)));
      });
  compose(
      {"mse_loss", "mse_loss.out"},
      +[](const Tensor& self, const Tensor& target, int64_t reduction) {
        require(self.is_floating_point() && target.is_floating_point(),
                "only reals have this loss");
        return reduced(self.sub(target).square(), reduction);
      });
  compose(
      {"mse_loss_backward"},
      +[](const Tensor& grad, const Tensor& self, const Tensor& target, int64_t reduction) {
        const int64_t count = reduction == at::Reduction::Mean ? self.numel() : 1;
        return self.sub(target)
            .mul(2 / static_cast<double>(count))
            .mul(grad)
            .to(self.scalar_type());
      });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, /*library*/) {
  using Replacement = std::optional<double>;
  compose({"arange.start_out"}, aten::range);
  compose({"linspace.out"}, evenly_spaced);
  compose({"logspace.out"}, powers);
  compose({"uniform_"}, aten::uniform);
  compose({"normal_"}, gaussian);
  compose({"bernoulli_.float"}, coin_flips);
  compose(
      {"nan_to_num", "nan_to_num_", "nan_to_num.out"},
      +[](const Tensor& self, Replacement nan, Replacement high, Replacement low) {
        require(self.is_complex(), "reals have a kernel");
        return on_parts(self, [&](const Tensor& part) { return part.nan_to_num(nan, high, low); });
      });
  compose_layers();
}

}  // namespace
}  // namespace keel::aten
