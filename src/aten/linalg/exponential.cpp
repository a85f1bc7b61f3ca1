// The matrix exponential, by scaling and squaring a Taylor polynomial.
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/where.h>

#include <array>
#include <cmath>

#include "aten/linalg/matrices.h"

namespace keel::aten {
namespace {

// The polynomial is evaluated in groups of this many terms, with one product for each group.
constexpr int kGroup = 4;
// Up to this norm, degree 15 is exact to fp32's rounding and degree 23 to float64's. A smaller one
// would need more squarings, each of which doubles the error.
constexpr double kLargestNorm = 2;

Tensor taylor_polynomial(const Tensor& a) {
  const int groups = c10::toRealValueType(a.scalar_type()) == at::kDouble ? 6 : 4;
  std::array<Tensor, kGroup + 1> powers{fill_identity(at::empty_like(a)), a};
  for (size_t i = 2; i <= kGroup; ++i) powers.at(i) = powers.at(i - 1).matmul(a);
  Tensor sum = at::empty_like(a).zero_();
  for (int group = groups - 1; group >= 0; --group) {
    for (int i = kGroup - 1; i >= 0; --i) {
      sum.add_(powers.at(i), 1 / std::tgamma((group * kGroup) + i + 1));
    }
    if (group > 0) sum = sum.matmul(powers.back());
  }
  return sum;
}

Tensor matrix_exp(const Tensor& a) {
  at::native::squareCheckInputs(a, "linalg.matrix_exp");
  at::native::checkFloatingOrComplex(a, "linalg.matrix_exp");
  if (a.numel() == 0 || a.size(-1) == 1) return a.exp();
  if (at::isReducedFloatingType(a.scalar_type())) return matrix_exp(a.to(at::kFloat)).to(a.dtype());

  const Tensor norms = a.abs().sum(-2, true).amax(-1, true);
  const Tensor squarings = norms.div(kLargestNorm).log2().ceil().nan_to_num(0, 0, 0).clamp_min(0);
  Tensor result = taylor_polynomial(a.mul(squarings.neg().exp2()));
  const auto most = squarings.max().item<int64_t>();
  for (int64_t done = 0; done < most; ++done) {
    result = at::where(squarings.gt(done), result.matmul(result), result);
  }
  return result;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "linalg_matrix_exp", matrix_exp, kLinearAlgebra);
}

}  // namespace
}  // namespace keel::aten
