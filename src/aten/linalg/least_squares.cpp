// linalg.lstsq, with each of the CPU's drivers. PyTorch's own code allows other devices only
// `gels`, which takes the rank to be full.
#include <ATen/ExpandUtils.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_linalg_check_errors.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/linalg_svd.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <string>

#include "aten/linalg/matrices.h"

namespace keel::aten {
namespace {

constexpr const char* kName = "torch.linalg.lstsq";

struct Fit {
  Tensor solution;
  Tensor rank;
  Tensor singular_values;
};

std::string driver_named(std::optional<std::string_view> name) {
  std::string driver(name.value_or("gelsy"));
  std::ranges::transform(driver, driver.begin(), [](unsigned char c) { return std::tolower(c); });
  TORCH_CHECK(driver == "gels" || driver == "gelsy" || driver == "gelsd" || driver == "gelss",
              kName, ": parameter `driver` should be one of (gels, gelsy, gelsd, gelss)");
  return driver;
}

Fit fit_with_full_rank(const Tensor& a, const Tensor& b) {
  const bool tall = a.size(-2) >= a.size(-1);
  const auto [q, r] = at::linalg_qr(tall ? a : a.mH());
  if (r.numel() > 0) {
    const auto [singular, where] = r.diagonal(0, -2, -1).eq(0).max(-1);
    at::_linalg_check_errors(where.add(1).mul(singular).to(at::kInt), kName, a.dim() == 2);
  }
  return {.solution = tall ? at::linalg_solve_triangular(r, q.mH().matmul(b), true)
                           : q.matmul(at::linalg_solve_triangular(r.mH(), b, false))};
}

// The shortest solution, leaving out singular values up to `rcond` times the largest.
Fit fit_with_any_rank(const Tensor& a, const Tensor& b, std::optional<double> rcond) {
  const auto [u, values, vh] = at::linalg_svd(a, false);
  const double epsilon = values.scalar_type() == at::kDouble
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  double cut = rcond.value_or(epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1))));
  if (cut < 0) cut = epsilon;
  const Tensor dropped = values.le(values.slice(-1, 0, 1).mul(cut));
  const Tensor weights = values.reciprocal().masked_fill_(dropped, 0).unsqueeze(-1);
  return {vh.mH().matmul(u.mH().matmul(b).mul(weights)), dropped.logical_not().sum(-1), values};
}

void set_result(const Tensor& out, const Tensor& result) {
  at::native::resize_output(out, result.defined() ? result.sizes() : at::IntArrayRef{0});
  if (result.defined()) out.copy_(result);
}

std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> least_squares(
    const Tensor& input, const Tensor& other, std::optional<double> rcond,
    std::optional<std::string_view> driver_name, Tensor& solution, Tensor& residuals, Tensor& rank,
    Tensor& singular_values) {
  TORCH_CHECK(input.dim() >= 2, kName, ": input must have at least 2 dimensions.");
  TORCH_CHECK(other.dim() >= 1, kName, ": other must have at least 1 dimension.");
  TORCH_CHECK(input.dtype() == other.dtype(), kName,
              ": Expected input and other to have the same dtype, but got input's dtype ",
              input.scalar_type(), " and other's dtype ", other.scalar_type());
  TORCH_CHECK(input.dim() == other.dim() || input.dim() == other.dim() + 1, kName,
              ": input.dim() must be greater or equal to other.dim() and (input.dim() - "
              "other.dim()) <= 1");
  const bool is_vector = at::native::linalg_solve_is_vector_rhs(input, other);
  const Tensor b = is_vector ? other.unsqueeze(-1) : other;
  TORCH_CHECK(input.size(-2) == b.size(-2), kName, ": input.size(-2) should match other.size(",
              is_vector ? -1 : -2, ")");
  check_lapack_type("linalg_lstsq", input);
  const at::ScalarType part = c10::toRealValueType(input.scalar_type());
  at::native::checkLinalgCompatibleDtype(kName, solution, input, "solution");
  at::native::checkLinalgCompatibleDtype(kName, residuals.scalar_type(), part, "residuals");
  at::native::checkLinalgCompatibleDtype(kName, rank.scalar_type(), at::kLong, "rank");
  at::native::checkLinalgCompatibleDtype(kName, singular_values.scalar_type(), part,
                                         "singular_values");
  const std::string driver = driver_named(driver_name);

  const Fit fit =
      driver == "gels" ? fit_with_full_rank(input, b) : fit_with_any_rank(input, b, rcond);
  Tensor squares;
  if (input.size(-2) > input.size(-1) && driver != "gelsy" &&
      (driver == "gels" || fit.rank.eq(input.size(-1)).all().item<bool>())) {
    squares = input.matmul(fit.solution).sub(b).abs().square().sum(-2);
  }
  set_result(solution, is_vector ? fit.solution.squeeze(-1) : fit.solution);
  set_result(residuals, squares);
  set_result(rank, fit.rank);
  set_result(singular_values, driver == "gelsy" ? Tensor() : fit.singular_values);
  return {solution, residuals, rank, singular_values};
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "linalg_lstsq.out", least_squares, kLinearAlgebra);
}

}  // namespace
}  // namespace keel::aten
