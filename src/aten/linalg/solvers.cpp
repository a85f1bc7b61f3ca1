// Triangular, Cholesky and LU solvers, with inverses and determinants.
#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/LinearAlgebraUtils.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TransposeType.h>
#include <ATen/ops/_linalg_det_native.h>
#include <ATen/ops/_linalg_slogdet_native.h>
#include <ATen/ops/_linalg_solve_ex_native.h>
#include <ATen/ops/cholesky_inverse_native.h>
#include <ATen/ops/linalg_cholesky_ex_native.h>
#include <ATen/ops/linalg_inv_ex_native.h>
#include <ATen/ops/linalg_lu_factor_ex_native.h>
#include <ATen/ops/linalg_lu_native.h>
#include <ATen/ops/linalg_lu_solve_native.h>
#include <ATen/ops/lu_unpack_native.h>
#include <ATen/ops/triangular_solve_native.h>
#if TORCH_VERSION_MINOR < 14
#include <ATen/ops/cholesky_native.h>
#endif

#include "aten/linalg/matrices.h"
#include "ops/linalg/linalg.h"

namespace keel::aten {
namespace {

using at::native::TransposeType;

Tensor conjugated_for(TransposeType transpose, const Tensor& a) {
  return transpose == TransposeType::ConjTranspose ? stored_conjugate(a) : a;
}

// X * A = B is the same as transpose(A) * transpose(X) = transpose(B).
void solve_triangle(const Tensor& a, const Tensor& b, bool left, bool upper,
                    TransposeType transpose, bool unit) {
  check_lapack_type("triangular_solve", b);
  const bool flipped = (transpose != TransposeType::NoTranspose) == left;
  const Batch triangle(conjugated_for(transpose, a), 2, b);
  const Batch solution(b);
  ops::solve_triangular(stream_of(b), {triangle.transposed_if(flipped), upper != flipped, unit},
                        solution.transposed_if(!left));
  solution.finish();
}

Tensor column_major_copy(const Tensor& matrices) {
  return matrices.mT().clone(at::MemoryFormat::Contiguous).mT();
}

// PyTorch's own hands the stub row-major matrices that it is to read as column-major ones.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left, bool unit) {
  at::native::checkInputsSolver(a, b, left, "linalg.solve_triangular");
  TORCH_CHECK(a.dtype() == b.dtype(), "expected scalar type ", a.scalar_type(), " but found ",
              b.scalar_type());
  const Tensor solution =
      column_major_copy(std::get<0>(at::native::_linalg_broadcast_batch_dims(b, a, nullptr)));
  solve_triangle(a.resolve_conj().resolve_neg(), solution, left, upper, TransposeType::NoTranspose,
                 unit);
  return solution;
}

Tensor& solve_triangular_out(const Tensor& a, const Tensor& b, bool upper, bool left, bool unit,
                             Tensor& out) {
  at::native::checkLinalgCompatibleDtype("linalg.solve_triangular", out, a);
  const Tensor solution = solve_triangular(a, b, upper, left, unit);
  at::native::resize_output(out, solution.sizes());
  return out.copy_(solution);
}

void factor_cholesky(const Tensor& a, const Tensor& info, bool upper) {
  check_lapack_type("cholesky", a);
  const Batch factor(a);
  ops::factor_cholesky(stream_of(a), factor.transposed_if(upper), Batch(info, 0).view());
  factor.finish();
}

void solve_with_cholesky(const Tensor& factor, const Tensor& b, bool upper) {
  for (const bool adjoint : {upper, !upper}) {
    solve_triangle(factor, b, true, upper,
                   adjoint ? TransposeType::ConjTranspose : TransposeType::NoTranspose, false);
  }
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  const Tensor solution = column_major_copy(b);
  solve_with_cholesky(factor, solution, upper);
  return solution;
}

Tensor& invert_with_cholesky(Tensor& matrices, Tensor& info, bool upper) {
  check_lapack_type("cholesky_inverse", matrices);
  if (matrices.numel() == 0) return matrices;
  const auto [singular, where] = matrices.diagonal(0, -2, -1).eq(0).max(-1);
  info.copy_(where.add(1).mul(singular).reshape(info.sizes()));
  const Tensor factor = matrices.clone();
  solve_with_cholesky(factor, fill_identity(matrices), upper);
  return matrices.copy_(matrices.add(matrices.mH()).mul(0.5));
}

void factor_lu(const Tensor& a, const Tensor& pivots, const Tensor& info, bool pivoting) {
  check_lapack_type("lu", a);
  const Batch factors(a);
  ops::factor_lu(stream_of(a), factors.view(), Batch(pivots, 1).view(), Batch(info, 0).view(),
                 pivoting);
  factors.finish();
}

void swap_rows(const Tensor& b, const Tensor& pivots, bool undo) {
  const Batch rows(b);
  ops::swap_rows(stream_of(b), rows.view(), Batch(pivots.contiguous(), 1, b).view(), undo);
  rows.finish();
}

void solve_with_lu(const Tensor& lu, const Tensor& pivots, const Tensor& b,
                   TransposeType transpose) {
  const bool transposed = transpose != TransposeType::NoTranspose;
  if (!transposed) swap_rows(b, pivots, false);
  for (const bool upper : {transposed, !transposed}) {
    solve_triangle(lu, b, true, upper, transpose, !upper);
  }
  if (transposed) swap_rows(b, pivots, true);
}

void unpack_pivots(at::TensorIterator& iterator, int64_t /*swaps*/, int64_t /*rows*/) {
  swap_rows(iterator.output().unsqueeze(-1), iterator.input(), false);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::native;
  const auto add = [&](const char* name, auto kernel) {
    add_operator(library, name, kernel, kLinearAlgebra);
  };
  add("linalg_solve_triangular", solve_triangular);
  add("linalg_solve_triangular.out", solve_triangular_out);
  add_native<structured_triangular_solve_out, 2>(library, "triangular_solve", "triangular_solve.X");

  add_native<structured_linalg_cholesky_ex_out, 2>(library, "linalg_cholesky_ex",
                                                   "linalg_cholesky_ex.L");
  add("_cholesky_solve_helper", aten::cholesky_solve);
  add("cholesky_inverse", at::native::cholesky_inverse);
  add("cholesky_inverse.out", at::native::cholesky_inverse_out);
#if TORCH_VERSION_MINOR < 14
  add("cholesky", at::native::cholesky);
  add("cholesky.out", at::native::cholesky_out);
#endif

  add_native<structured_linalg_lu_factor_ex_out, 3>(library, "linalg_lu_factor_ex",
                                                    "linalg_lu_factor_ex.out");
  add_native<structured_linalg_lu_out, 3>(library, "linalg_lu", "linalg_lu.out");
  add_native<structured_lu_unpack_out, 3>(library, "lu_unpack", "lu_unpack.out");
  add_native<structured_linalg_lu_solve_out, 1>(library, "linalg_lu_solve", "linalg_lu_solve.out");
  add_native<structured__linalg_solve_ex_out, 4>(library, "_linalg_solve_ex",
                                                 "_linalg_solve_ex.result");
  add_native<structured_linalg_inv_ex_out, 2>(library, "linalg_inv_ex", "linalg_inv_ex.inverse");
  add_native<structured__linalg_det_out, 3>(library, "_linalg_det", "_linalg_det.result");
  add_native<structured__linalg_slogdet_out, 4>(library, "_linalg_slogdet", "_linalg_slogdet.sign");
}

}  // namespace
}  // namespace keel::aten

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(triangular_solve_stub, &keel::aten::solve_triangle)
REGISTER_PRIVATEUSE1_DISPATCH(cholesky_stub, &keel::aten::factor_cholesky)
REGISTER_PRIVATEUSE1_DISPATCH(cholesky_inverse_stub, &keel::aten::invert_with_cholesky)
REGISTER_PRIVATEUSE1_DISPATCH(lu_factor_stub, &keel::aten::factor_lu)
REGISTER_PRIVATEUSE1_DISPATCH(lu_solve_stub, &keel::aten::solve_with_lu)
REGISTER_PRIVATEUSE1_DISPATCH(unpack_pivots_stub, &keel::aten::unpack_pivots)
}  // namespace at::native
