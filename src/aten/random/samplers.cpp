// Permutations, categorical draws, and the samplers behind torch.distributions.
#include <ATen/ExpandUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/searchsorted.h>

#include <bit>
#include <cmath>
#include <limits>

#include "aten/common/registry.h"
#include "aten/random/key.h"

namespace keel::aten {
namespace {

using ops::Sampler;

constexpr codegen::Formula kGammaSlope{.name = "standard_gamma_grad",
                                       .arity = 2,
                                       .real = "gamma_sample_slope(a, b)",
                                       .include = "ops/random/pathwise.glsl"};
constexpr codegen::Formula kBetaSlope{.name = "dirichlet_grad",
                                      .arity = 3,
                                      .real = "beta_sample_slope(a, b, c)",
                                      .include = "ops/random/pathwise.glsl"};

// What a floating-point type can tell apart.
struct Precision {
  int digits;
  double smallest_normal;
};

Precision precision_of(const Tensor& tensor) {
  if (tensor.scalar_type() == at::kHalf) return {11, 0x1p-14};
  return {tensor.scalar_type() == at::kBFloat16 ? 8 : 24, std::numeric_limits<float>::min()};
}

Tensor random_longs(at::IntArrayRef sizes, const Tensor& like, const OptionalGenerator& generator) {
  return at::empty(sizes, like.options().dtype(at::kLong)).random_(generator);
}

// Sorts 63-bit keys, among which ties are too rare to bias the result.
Tensor& randperm(int64_t n, OptionalGenerator generator, Tensor& out) {
  TORCH_CHECK(n >= 0, "n must be non-negative, got", n);
  const at::ScalarType type = out.scalar_type();
  if (type == at::kHalf || type == at::kFloat) {
    const int64_t most = (int64_t{1} << precision_of(out).digits) + 1;
    TORCH_CHECK(n <= most, "n cannot be greater than ", most, " for ", type, " type.");
  } else if (type != at::kLong && type != at::kBFloat16) {
    const size_t bits = (8 * out.element_size()) - (type == at::kByte ? 0 : 1);
    TORCH_CHECK(type != at::kBool && n <= int64_t{1} << bits,
                "n is too large for result tensor type: '", type, "'");
  }
  defer_to_cpu_stream();
  out.resize_({n});
  return out.copy_(random_longs({n}, out, generator).argsort(true, 0, false));
}

// Integer weights add up exactly, so an item of weight zero has no interval to be drawn from.
Tensor draw_with_replacement(const Tensor& relative, int64_t count, const OptionalGenerator& g) {
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(relative.size(-1))));
  const Tensor ends = relative.mul(std::ldexp(1.0, 50 - bits)).to(at::kLong).cumsum(-1);
  at::DimVector sizes(relative.sizes());
  sizes.back() = count;
  const Tensor points = random_longs(sizes, relative, g).remainder(ends.slice(-1, -1));
  return at::searchsorted(ends, points, /*out_int32=*/false, /*right=*/true);
}

// The items whose exponential clocks ring first. That of an item of weight zero never does.
Tensor draw_without_replacement(const Tensor& weights, int64_t count, const OptionalGenerator& g) {
  const Tensor clocks = weights.new_empty(weights.sizes()).exponential_(1, g);
  const Tensor keys = weights.log().sub(clocks.log());
  return count == 1 ? keys.argmax(-1, true) : std::get<1>(keys.topk(count));
}

Tensor multinomial(const Tensor& self, int64_t count, bool replacement, OptionalGenerator g) {
  TORCH_CHECK(self.dim() == 1 || self.dim() == 2, "prob_dist must be 1 or 2 dim");
  TORCH_CHECK(
      self.is_floating_point(),
      "multinomial only supports floating-point dtypes for input, got: ", self.scalar_type());
  TORCH_CHECK(count > 0, "cannot sample n_sample <= 0 samples");
  TORCH_CHECK(replacement || count <= self.size(-1),
              "cannot sample n_sample > prob_dist.size(-1) samples without replacement");
  TORCH_CHECK(self.size(-1) <= 1 << 24, "number of categories cannot exceed 2^24");
  TORCH_CHECK(self.size(-1) > 0, "invalid multinomial distribution (sum of probabilities <= 0)");
  defer_to_cpu_stream();
  if (self.numel() == 0) return self.new_empty({0, count}, at::kLong);

  const Tensor weights = self.to(at::kFloat).contiguous();
  const Tensor largest = weights.amax(-1, true);
  const Tensor proper =
      weights.amin(-1, true).ge(0).logical_and(largest.lt(std::numeric_limits<float>::infinity()));
  if (!proper.logical_and(largest.gt(0)).all().item<bool>()) {
    TORCH_CHECK(proper.all().item<bool>(),
                "probability tensor contains either `inf`, `nan` or element < 0");
    TORCH_CHECK(false, "invalid multinomial distribution (sum of probabilities <= 0)");
  }
  return replacement && count > 1 ? draw_with_replacement(weights.div(largest), count, g)
                                  : draw_without_replacement(weights, count, g);
}

Tensor& multinomial_out(const Tensor& self, int64_t count, bool replacement, OptionalGenerator g,
                        Tensor& out) {
  TORCH_CHECK(out.scalar_type() == at::kLong,
              "multinomial expects Long tensor out, got: ", out.scalar_type());
  const Tensor drawn = multinomial(self, count, replacement, std::move(g));
  at::native::resize_output(out, drawn.sizes());
  return out.copy_(drawn);
}

// The result is fp32.
Tensor sample(Sampler sampler, const OptionalGenerator& generator, const Tensor& first,
              const Tensor& second = {}) {
  check_continuous(first, "sampling");
  const ops::RandomKey key = next_key(generator, first);
  const auto dense = [&](const Tensor& t) {
    return t.defined() ? t.to(first.device(), at::kFloat).expand(first.sizes()).contiguous() : t;
  };
  Tensor result = first.new_empty(first.sizes(), at::kFloat);
  ops::sample(stream_of(first), key, view_of(result), sampler, view_of(dense(first)),
              optional_view_of(dense(second)));
  return result;
}

Tensor poisson(const Tensor& rate, OptionalGenerator generator) {
  defer_to_cpu_stream();
  TORCH_CHECK(rate.ge(0).all().item<bool>(),
              "invalid Poisson rate, expected rate to be non-negative");
  return sample(Sampler::Poisson, generator, rate).to(rate.scalar_type());
}

Tensor binomial(const Tensor& count, const Tensor& p, OptionalGenerator generator) {
  TORCH_CHECK_VALUE(count.is_floating_point() && p.is_floating_point(),
                    "binomial only supports floating-point dtypes for count and prob");
  TORCH_CHECK(count.dtype() == p.dtype(), "Found dtype ", p.scalar_type(), " but expected ",
              count.scalar_type());
  return sample(Sampler::Binomial, generator, count, p).to(count.scalar_type());
}

Tensor gamma(const Tensor& shape, OptionalGenerator generator) {
  return sample(Sampler::Gamma, generator, shape)
      .clamp_min_(precision_of(shape).smallest_normal)
      .to(shape.scalar_type());
}

// Normalises in log space, where the samples of small concentrations do not all underflow.
Tensor dirichlet(const Tensor& concentration, OptionalGenerator generator) {
  const auto [digits, smallest] = precision_of(concentration);
  return sample(Sampler::LogGamma, generator, concentration)
      .softmax(-1)
      .clamp_(smallest, 1 - std::ldexp(1.0, -digits))
      .to(concentration.scalar_type());
}

template <class... Rest>
Tensor slope(const codegen::Formula& formula, const Tensor& first, const Rest&... rest) {
  check_continuous(first, formula.name);
  Tensor result = first.new_empty(first.sizes());
  stream_of(first).map(formula, DType::F32, view_of(result),
                       {view_of(first), view_of(rest.expand(first.sizes()))...});
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "randperm.generator_out", randperm);
  add_operator(library, "multinomial", multinomial);
  add_operator(library, "multinomial.out", multinomial_out);
  add_operator(library, "poisson", poisson);
  add_operator(library, "binomial", binomial);
  add_operator(library, "_standard_gamma", gamma);
  add_operator(library, "_sample_dirichlet", dirichlet);
  add_operator(library, "_standard_gamma_grad",
               [](const Tensor& shape, const Tensor& x) { return slope(kGammaSlope, shape, x); });
  add_operator(library, "_dirichlet_grad",
               [](const Tensor& x, const Tensor& shape, const Tensor& total) {
                 return slope(kBetaSlope, x, shape, total);
               });
}

}  // namespace keel::aten
