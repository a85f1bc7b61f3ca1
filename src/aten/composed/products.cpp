// Matrix products of float64 and complex numbers, and scaled ones of float8.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/mm.h>

#include "aten/composed/compositions.h"
#include "aten/reduce/shared.h"
#include "ops/linalg/linalg.h"

namespace keel::aten {
namespace {

using at::Scalar;

Tensor bmm(const Tensor& a, const Tensor& b) {
  require(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1) &&
              a.dtype() == b.dtype() && (a.scalar_type() == at::kDouble || a.is_complex()),
          "the factors do not match");
  Tensor product = a.new_empty({a.size(0), a.size(1), b.size(2)});
  const Tensor left = a.resolve_conj().resolve_neg();
  const Tensor right = b.resolve_conj().resolve_neg();
  ops::store_product(stream_of(a), view_of(left), view_of(right), view_of(product));
  return product;
}

Tensor mm(const Tensor& a, const Tensor& b) {
  return aten::bmm(a.unsqueeze(0), b.unsqueeze(0)).squeeze(0);
}
Tensor mv(const Tensor& a, const Tensor& b) { return aten::mm(a, b.unsqueeze(-1)).squeeze(-1); }
Tensor sum_of_batch(const Tensor& a, const Tensor& b) { return aten::bmm(a, b).sum(0); }

Tensor outer(const Tensor& a, const Tensor& b) {
  require(a.dim() == 1 && b.dim() == 1, "the factors are not vectors");
  return a.unsqueeze(1).mul(b);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  require(a.dim() == 1 && a.sizes() == b.sizes() && a.dtype() == b.dtype(),
          "the factors do not match");
  return a.mul(b).sum(a.scalar_type());
}

// As in BLAS, a term that is scaled by 0 is not read, so its NaNs do not spread.
template <Tensor (*Multiply)(const Tensor&, const Tensor&)>
Tensor add_product(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                   const Scalar& alpha) {
  Tensor result = Multiply(a, b);
  require(self.dtype() == result.dtype() && at::is_expandable_to(self.sizes(), result.sizes()),
          "the addend does not match the product");
  if (alpha.equal(0)) result.zero_();
  if (!alpha.equal(1)) result.mul_(alpha);
  if (!beta.equal(0)) result.add_(self, beta);
  return result;
}

// Every float8 is exact in bf16, and so is every product in fp32.
Tensor scaled_mm(const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b,
                 const std::optional<Tensor>& bias, const std::optional<Tensor>& scale_result,
                 std::optional<at::ScalarType> out_dtype, bool /*use_fast_accum*/) {
  TORCH_CHECK(a.dim() == 2 && b.dim() == 2, "_scaled_mm expects two matrices");
  TORCH_CHECK(c10::isFloat8Type(a.scalar_type()) && c10::isFloat8Type(b.scalar_type()),
              "_scaled_mm expects float8 factors, but got ", a.scalar_type(), " and ",
              b.scalar_type());
  const auto suits = [](const Tensor& scale, at::IntArrayRef each) {
    return scale.scalar_type() == at::kFloat && (scale.numel() == 1 || scale.sizes() == each);
  };
  TORCH_CHECK(suits(scale_a, {a.size(0), 1}) && suits(scale_b, {1, b.size(1)}),
              "_scaled_mm expects fp32 scales, for each tensor or of shapes (", a.size(0),
              ", 1) and (1, ", b.size(1), "), but got ", scale_a.sizes(), " and ", scale_b.sizes());
  Tensor result = at::mm(a.to(at::kBFloat16), b.to(at::kBFloat16), at::kFloat);
  for (const Tensor& scale : {scale_a, scale_b}) {
    result.mul_(scale.numel() == 1 ? scale.reshape({}) : scale);
  }
  if (bias && bias->defined()) result.add_(bias->reshape({b.size(1)}));
  const at::ScalarType type = out_dtype.value_or(a.scalar_type());
  if (scale_result && scale_result->defined() && c10::isFloat8Type(type)) {
    result.div_(scale_result->reshape({}));
  }
  return result.to(type);
}

Tensor& scaled_mm_out(const Tensor& a, const Tensor& b, const Tensor& scale_a,
                      const Tensor& scale_b, const std::optional<Tensor>& bias,
                      const std::optional<Tensor>& scale_result,
                      std::optional<at::ScalarType> out_dtype, bool fast, Tensor& out) {
  copy_to_out(scaled_mm(a, b, scale_a, scale_b, bias, scale_result,
                        out_dtype.value_or(out.scalar_type()), fast),
              out);
  return out;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  compose({"bmm", "bmm.out"}, aten::bmm);
  compose({"mm", "mm.out"}, aten::mm);
  compose({"dot"}, aten::dot);
  compose({"vdot"}, +[](const Tensor& a, const Tensor& b) { return aten::dot(a.conj(), b); });
  compose({"addmm", "addmm_", "addmm.out"}, add_product<aten::mm>);
  compose({"addmv", "addmv_", "addmv.out"}, add_product<aten::mv>);
  compose({"baddbmm", "baddbmm_", "baddbmm.out"}, add_product<aten::bmm>);
  compose({"addbmm", "addbmm_", "addbmm.out"}, add_product<sum_of_batch>);
  compose({"addr", "addr_"}, add_product<aten::outer>);
  add_operator(library, "_scaled_mm", scaled_mm, {.any_dtype = true});
  add_operator(library, "_scaled_mm.out", scaled_mm_out, {.any_dtype = true});
}

}  // namespace
}  // namespace keel::aten
