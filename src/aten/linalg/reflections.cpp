// QR, and products with its reflectors.
#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/ops/geqrf_native.h>
#include <ATen/ops/linalg_householder_product_native.h>
#include <ATen/ops/linalg_qr_native.h>
#include <ATen/ops/ormqr_native.h>

#include "aten/linalg/matrices.h"
#include "ops/linalg/linalg.h"

namespace keel::aten {
namespace {

void factor_qr(const Tensor& a, const Tensor& tau) {
  check_lapack_type("geqrf", a);
  const Batch factors(a);
  ops::factor_qr(stream_of(a), {factors.view(), Batch(tau, 1).view()});
  factors.finish();
}

// C * Q is transpose(adjoint(conjugate(Q)) * transpose(C)).
void reflect(const Tensor& vectors, const Tensor& tau, const Tensor& c, bool left, bool adjoint) {
  check_lapack_type("ormqr", c);
  const Batch reflectors(left ? vectors : stored_conjugate(vectors));
  const Batch weights(left ? tau : stored_conjugate(tau), 1);
  const Batch product(c);
  ops::reflect(stream_of(c), {reflectors.view(), weights.view()}, product.transposed_if(!left),
               adjoint == left);
  product.finish();
}

Tensor& expand_reflectors(Tensor& matrices, const Tensor& tau) {
  const Tensor vectors = matrices.narrow(-1, 0, tau.size(-1)).clone();
  reflect(vectors, tau, fill_identity(matrices), true, false);
  return matrices;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  const auto add = [&](const char* name, auto kernel) {
    add_operator(library, name, kernel, kLinearAlgebra);
  };
  add_native<at::native::structured_linalg_qr_out, 2>(library, "linalg_qr", "linalg_qr.out");
  add("geqrf", at::native::geqrf);
  add("geqrf.a", at::native::geqrf_out);
  add("ormqr", at::native::ormqr);
  add("ormqr.out", at::native::ormqr_out);
  add("linalg_householder_product", at::native::linalg_householder_product);
  add("linalg_householder_product.out", at::native::linalg_householder_product_out);
}

}  // namespace
}  // namespace keel::aten

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(geqrf_stub, &keel::aten::factor_qr)
REGISTER_PRIVATEUSE1_DISPATCH(ormqr_stub, &keel::aten::reflect)
REGISTER_PRIVATEUSE1_DISPATCH(orgqr_stub, &keel::aten::expand_reflectors)
}  // namespace at::native
