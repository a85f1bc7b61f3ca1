// Eigenvalues of Hermitian matrices, and singular values.
#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/ops/_linalg_eigh_native.h>
#include <ATen/ops/_linalg_svd_native.h>
#include <ATen/ops/geqrf.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/ormqr.h>
#include <ATen/ops/real.h>

#include "aten/linalg/matrices.h"
#include "ops/linalg/linalg.h"

namespace keel::aten {
namespace {

// What LAPACK's gesdd reports for a NaN, and PyTorch then names.
constexpr int kNonFiniteInput = -4;

// A power of two near each matrix's largest element, so that dividing by it is exact.
struct Scale {
  explicit Scale(const Tensor& matrices) {
    const Tensor largest = matrices.abs().amax({-2, -1});
    non_finite = largest.isfinite().logical_not();
    const double least = largest.scalar_type() == at::kDouble ? 0x1p-1020 : 0x1p-120;
    for_values = largest.clamp_min(least).log2().sub(0.5).floor().exp2().unsqueeze(-1);
    for_matrices = for_values.unsqueeze(-1);
  }

  Tensor non_finite;
  Tensor for_values;
  Tensor for_matrices;
};

// A square matrix after Jacobi's method, and the rotation that took it there.
struct Rotated {
  Rotated(ops::Goal goal, const Tensor& square, const Tensor& info, bool keeps_rotation) {
    const int64_t size = square.size(-1);
    at::DimVector sizes(square.sizes());
    sizes.back() = keeps_rotation ? 2 * size : size;
    const Tensor both = square.new_empty(sizes).mT();
    matrix = both.narrow(-2, 0, size).copy_(square);
    if (keeps_rotation) rotation = fill_identity(both.narrow(-2, size, size));
    ops::rotate_until(stream_of(both), goal, Batch(both).view(), Batch(info, 0).view());
  }

  Tensor matrix;
  Tensor rotation;
};

Tensor columns_in(const Tensor& order, const Tensor& matrices) {
  return matrices.gather(-1, order.unsqueeze(-2).expand(matrices.sizes()));
}

void diagonalize(const Tensor& values, const Tensor& vectors, const Tensor& info, bool upper,
                 bool with_vectors) {
  check_lapack_type("linalg_eigh", vectors);
  const Tensor strict = upper ? vectors.triu(1) : vectors.tril(-1);
  const Tensor whole = strict.add(strict.mH());
  whole.diagonal(0, -2, -1).copy_(at::real(vectors.diagonal(0, -2, -1)));
  const Scale scale(whole);
  const Rotated result(ops::Goal::Diagonal, whole.div_(scale.for_matrices), info, with_vectors);
  const auto [sorted, order] = at::real(result.matrix.diagonal(0, -2, -1)).sort(-1);
  values.copy_(sorted.mul(scale.for_values));
  if (with_vectors) vectors.copy_(columns_in(order, result.rotation));
  info.masked_fill_(scale.non_finite, 1);
}

// Fills `u` with Q * [directions, 0; 0, I], where Q comes from geqrf().
void extend(const Tensor& u, const Tensor& directions, const Tensor& vectors, const Tensor& tau) {
  const int64_t size = directions.size(-1);
  fill_identity(u).narrow(-2, 0, size).narrow(-1, 0, size).copy_(directions);
  u.copy_(at::ormqr(vectors, tau, u));
}

// The directions of orthogonal columns, longest first. QR finds them for zero columns too.
Tensor directions_of(const Tensor& columns) {
  const auto [vectors, tau] = at::geqrf(columns);
  const Tensor signs = at::real(vectors.diagonal(0, -2, -1)).lt(0).mul(-2).add(1);
  return at::ormqr(vectors, tau, signs.to(columns.dtype()).diag_embed());
}

// a = u * diag(values) * adjoint(v), for at least as many rows as columns. With a = Q * R, the
// columns of adjoint(R) are nearer to orthogonal than those of `a`, and shorter.
void decompose_tall(const Tensor& a, const Tensor& u, const Tensor& values, const Tensor& vh,
                    const Tensor& info) {
  const Scale scale(a);
  const auto [vectors, tau] = at::geqrf(a.div(scale.for_matrices));
  const Rotated result(ops::Goal::OrthogonalColumns, vectors.narrow(-2, 0, a.size(-1)).triu().mH(),
                       info, u.defined());
  const auto [lengths, order] = at::linalg_vector_norm(result.matrix, 2, -2).sort(-1, true);
  values.copy_(lengths.mul(scale.for_values));
  info.masked_fill_(scale.non_finite, kNonFiniteInput);
  if (!u.defined()) return;
  extend(u, columns_in(order, result.rotation), vectors, tau);
  vh.copy_(directions_of(columns_in(order, result.matrix)).mH());
}

void decompose(const Tensor& a, bool /*full_matrices*/, bool with_vectors,
               const std::optional<std::string_view>& /*driver*/, const Tensor& u,
               const Tensor& values, const Tensor& vh, const Tensor& info) {
  check_lapack_type("linalg_svd", a);
  const bool tall = a.size(-2) >= a.size(-1);
  if (!with_vectors) return decompose_tall(tall ? a : a.mT(), {}, values, {}, info);
  if (tall) return decompose_tall(a, u, values, vh, info);
  decompose_tall(a.mT(), vh.mT(), values, u.mT(), info);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_native<at::native::structured__linalg_eigh_out, 2>(library, "_linalg_eigh",
                                                         "_linalg_eigh.eigenvalues");
  add_native<at::native::structured__linalg_svd_out, 3>(library, "_linalg_svd", "_linalg_svd.U");
}

}  // namespace
}  // namespace keel::aten

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eigh_stub, &keel::aten::diagonalize)
REGISTER_PRIVATEUSE1_DISPATCH(svd_stub, &keel::aten::decompose)
}  // namespace at::native
