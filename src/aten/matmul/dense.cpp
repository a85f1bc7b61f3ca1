// Matrix and vector products.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_addmm_activation_meta.h>
#include <ATen/ops/addmm_meta.h>
#include <ATen/ops/addmv_meta.h>
#include <ATen/ops/addr_native.h>
#include <ATen/ops/baddbmm_meta.h>
#include <ATen/ops/bmm_meta.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/mm_meta.h>
#include <ATen/ops/relu.h>

#include "aten/common/structured.h"
#include "aten/common/tensors.h"
#include "aten/matmul/precision.h"

namespace keel::aten {
namespace {

using at::Scalar;
using at::ScalarType;

constexpr codegen::Formula kScaledSum{.name = "scaled_sum", .arity = 4, .integer = "a * b + c * d"};

// out = alpha * product + beta * self, where `self` broadcasts to `out`.
struct Update {
  Tensor self;
  Scalar beta = 0;
  Scalar alpha = 1;
};

// A vector as a column, and a matrix as a batch of one.
View as_batch(View view) {
  while (view.rank() < 2) view = view.unsqueeze(view.rank());
  return view.rank() == 2 ? view.unsqueeze(0) : view;
}

// 0-dim CPU tensors pass the registry's check, but no product takes one.
void check_on_device(const Tensor& tensor) {
  TORCH_CHECK(tensor.is_privateuseone(),
              "Expected all tensors to be on the same device, but found one on ", tensor.device());
}

bool may_overlap(const Tensor& out, const Tensor& input) {
  return out.is_alias_of(input) && at::get_overlap_status(out, input) != at::MemOverlapStatus::No;
}

// Kernels write the result while they still read, so an input that it overlaps is copied first.
Tensor apart_from(const Tensor& out, const Tensor& input) {
  check_on_device(input);
  return may_overlap(out, input) ? input.clone() : input;
}

void multiply_integers(runtime::Stream& stream, const View& a, const View& b,
                       const ops::ProductOutput& output, const Update& update) {
  const View& target = output.target;
  if (!output.addend && update.alpha.equal(1)) {
    ops::matmul(stream, a, b, {.target = target});
    return;
  }
  const runtime::Scratch product = stream.scratch(target.dtype, target.sizes);
  ops::matmul(stream, a, b, {.target = product.view()});
  const runtime::Operand addend = output.addend ? runtime::Operand(*output.addend) : int64_t{0};
  stream.map(kScaledSum, target.dtype, target,
             {product.view(), update.alpha.toLong(), addend, update.beta.toLong()});
}

// The factors are batches, matrices or (only `mat2`) a vector, of shapes that have been checked.
void multiply(const Tensor& mat1, const Tensor& mat2, const Update& update, const Tensor& out) {
  TORCH_CHECK(mat1.dtype() == mat2.dtype(),
              "expected m1 and m2 to have the same dtype, but got: ", mat1.dtype(),
              " != ", mat2.dtype());
  check_on_device(out);
  Tensor self;
  if (update.self.defined()) self = *at::expand_size(update.self, out.sizes(), "addmm");
  if (out.numel() == 0) return;
  TORCH_CHECK_NOT_IMPLEMENTED(mat1.scalar_type() != at::kBool,
                              "matrix products are not implemented for 'Bool'");
  at::assert_no_internal_overlap(out);

  // As in BLAS, a term that is scaled by 0 is not read, so its NaNs do not spread.
  if (update.beta.toDouble() == 0) {
    self.reset();
  } else if (!self.is_same(out)) {
    self = apart_from(out, self).to(out.scalar_type());
  }
  const Tensor left = apart_from(out, mat1);
  const Tensor right = apart_from(out, mat2);
  View a = as_batch(view_of(left));
  View b = as_batch(view_of(right));
  ops::ProductOutput output{.target = as_batch(view_of(out)),
                            .alpha = update.alpha.toDouble(),
                            .beta = update.beta.toDouble()};
  if (self.defined()) output.addend = as_batch(view_of(self));
  if (output.alpha == 0 || a.sizes[2] == 0) {
    a = a.narrow(2, 0, 0);
    b = b.narrow(1, 0, 0);
    output.alpha = 0;
  }
  if (is_real(a.dtype)) {
    ops::matmul(stream_of(out), a, b, output, allowed_precision());
  } else {
    multiply_integers(stream_of(out), a, b, output, update);
  }
}

void product(const Tensor& mat1, const Tensor& mat2, const Tensor& out) {
  multiply(mat1, mat2, {}, out);
}

void add_product(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                 const Scalar& alpha, const Tensor& out) {
  TORCH_CHECK(self.dtype() == mat1.dtype(),
              "self and the factors must have the same dtype, but got ", self.scalar_type(),
              " and ", mat1.scalar_type());
  multiply(mat1, mat2, {self, beta, alpha}, out);
}

void add_product_and_activate(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                              const Scalar& beta, const Scalar& alpha, bool use_gelu,
                              const Tensor& out) {
  add_product(self, mat1, mat2, beta, alpha, out);
  Tensor result = out;
  use_gelu ? at::gelu_(result) : at::relu_(result);
}

// The sum over the batch is one product whose k runs through every matrix.
void add_batch_sum(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
                   const Scalar& beta, const Scalar& alpha, const Tensor& out) {
  add_product(self, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha, out);
}

void dot(const Tensor& self, const Tensor& other, const Tensor& out) {
  multiply(self.unsqueeze(0), other, {}, out);
}

// The shape of the product of two matrices, or of two batches.
at::DimVector product_shape(const Tensor& mat1, const Tensor& mat2, int64_t rank) {
  TORCH_CHECK(mat1.dim() == rank,
              rank == 3 ? "batch1 must be a 3D tensor" : "mat1 must be a matrix");
  TORCH_CHECK(mat2.dim() == rank,
              rank == 3 ? "batch2 must be a 3D tensor" : "mat2 must be a matrix");
  TORCH_CHECK(rank == 2 || mat1.size(0) == mat2.size(0),
              "batch1 and batch2 must have same number of batches, got ", mat1.size(0), " and ",
              mat2.size(0));
  TORCH_CHECK(mat1.size(-1) == mat2.size(-2),
              rank == 3 ? "Incompatible matrix sizes for bmm ("
                        : "mat1 and mat2 shapes cannot be multiplied (",
              mat1.size(-2), "x", mat1.size(-1), " and ", mat2.size(-2), "x", mat2.size(-1), ")");
  at::DimVector shape(mat1.sizes());
  shape.back() = mat2.size(-1);
  return shape;
}

// PyTorch's own would copy `self` into the result, which the kernel does not need.
struct BaddbmmMeta : at::meta::structured_baddbmm {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): meta() is found by its name
  void meta(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& /*beta*/,
            const Scalar& alpha) {
    structured_baddbmm::meta(self, batch1, batch2, 0, alpha);
  }
};

struct AddbmmMeta : at::impl::MetaBase {
  void meta(const Tensor& self, const Tensor& batch1, const Tensor& batch2, const Scalar& /*beta*/,
            const Scalar& /*alpha*/) {
    const at::DimVector shape = product_shape(batch1, batch2, 3);
    set_output_raw_strided(0, {shape[1], shape[2]}, {}, self.options());
  }
};

struct DotMeta : at::impl::MetaBase {
  void meta(const Tensor& self, const Tensor& other) {
    TORCH_CHECK(self.dim() == 1 && other.dim() == 1, "1D tensors expected, but got ", self.dim(),
                "D and ", other.dim(), "D tensors");
    TORCH_CHECK(self.dtype() == other.dtype(),
                "dot : expected both vectors to have same dtype, but found ", self.scalar_type(),
                " and ", other.scalar_type());
    TORCH_CHECK(self.numel() == other.numel(), "inconsistent tensor size, expected tensor [",
                self.numel(), "] and src [", other.numel(),
                "] to have the same number of elements");
    set_output_raw_strided(0, {}, {}, self.options());
  }
};

struct IntMmMeta : at::impl::MetaBase {
  void meta(const Tensor& self, const Tensor& mat2) {
    TORCH_CHECK(self.scalar_type() == at::kChar && mat2.scalar_type() == at::kChar,
                "_int_mm expects int8 factors, but got ", self.scalar_type(), " and ",
                mat2.scalar_type());
    set_output_raw_strided(0, product_shape(self, mat2, 2), {}, self.options().dtype(at::kInt));
  }
};

template <int64_t Rank>
struct WideningMeta : at::impl::MetaBase {
  void meta(const Tensor& mat1, const Tensor& mat2, ScalarType type) {
    const ScalarType input = mat1.scalar_type();
    TORCH_CHECK(type == input || (type == at::kFloat && at::isReducedFloatingType(input)),
                "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
    set_output_raw_strided(0, product_shape(mat1, mat2, Rank), {}, mat1.options().dtype(type));
  }
};

template <int64_t Rank>
struct WideningAddMeta : WideningMeta<Rank> {
  void meta(const Tensor& self, const Tensor& mat1, const Tensor& mat2, ScalarType type,
            const Scalar& /*beta*/, const Scalar& /*alpha*/) {
    TORCH_CHECK(self.scalar_type() == type || self.dtype() == mat1.dtype(),
                "self dtype must match either out_dtype or mat1 dtype");
    WideningMeta<Rank>::meta(mat1, mat2, type);
  }
};

void widening_product(const Tensor& mat1, const Tensor& mat2, ScalarType /*type*/,
                      const Tensor& out) {
  multiply(mat1, mat2, {}, out);
}

void widening_add_product(const Tensor& self, const Tensor& mat1, const Tensor& mat2,
                          ScalarType /*type*/, const Scalar& beta, const Scalar& alpha,
                          const Tensor& out) {
  multiply(mat1, mat2, {self, beta, alpha}, out);
}

void check_addr_scalar(ScalarType type, const Scalar& scalar, const char* name) {
  TORCH_CHECK(!scalar.isBoolean() || type == at::kBool, "Boolean ", name,
              " only supported for Boolean results.");
  TORCH_CHECK(at::isFloatingType(type) || scalar.isIntegral(true),
              "For integral input tensors, argument ", name,
              " must not be a floating point number.");
}

// PyTorch composes this from pointwise operators, but then leaves out the checks.
Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
            const Scalar& alpha) {
  TORCH_CHECK(vec1.dim() == 1, "addr: Expected 1-D argument vec1, but got ", vec1.dim(), "-D");
  TORCH_CHECK(vec2.dim() == 1, "addr: Expected 1-D argument vec2, but got ", vec2.dim(), "-D");
  const ScalarType type = at::promoteTypes(
      self.scalar_type(), at::promoteTypes(vec1.scalar_type(), vec2.scalar_type()));
  check_addr_scalar(type, beta, "beta");
  check_addr_scalar(type, alpha, "alpha");
  const auto expanded = at::expand_size(self, {vec1.size(0), vec2.size(0)}, "addr");
  return at::native::math_addr(expanded->to(type), vec1.to(type), vec2.to(type), beta, alpha);
}

Tensor& addr_in_place(Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
                      const Scalar& alpha) {
  const Tensor result = addr(self, vec1, vec2, beta, alpha);
  TORCH_CHECK(self.sizes() == result.sizes(), "size mismatch, input: ", self.sizes(),
              ", v1: ", vec1.sizes(), ", v2: ", vec2.sizes());
  TORCH_CHECK(at::canCast(result.scalar_type(), self.scalar_type()), "result type ",
              result.scalar_type(), " can't be cast to the desired output type ",
              self.scalar_type());
  return self.copy_(result);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_structured<at::meta::structured_mm>(library, {"mm", nullptr, "mm.out"}, product);
  add_structured<at::meta::structured_bmm>(library, {"bmm", nullptr, "bmm.out"}, product);
  add_structured<IntMmMeta>(library, {"_int_mm", nullptr, "_int_mm.out"}, product);
  add_structured<DotMeta>(library, {"dot"}, dot);
  add_structured<DotMeta>(library, {"vdot"}, dot);
  add_structured<at::meta::structured_addmm>(library, {"addmm", "addmm_", "addmm.out"},
                                             add_product);
  add_structured<at::meta::structured_addmv>(library, {"addmv", "addmv_", "addmv.out"},
                                             add_product);
  add_structured<BaddbmmMeta>(library, {"baddbmm", "baddbmm_", "baddbmm.out"}, add_product);
  add_structured<AddbmmMeta>(library, {"addbmm", "addbmm_", "addbmm.out"}, add_batch_sum);
  add_structured<at::meta::structured__addmm_activation>(
      library, {"_addmm_activation", nullptr, "_addmm_activation.out"}, add_product_and_activate);
  add_structured<WideningMeta<2>>(library, {"mm.dtype", nullptr, "mm.dtype_out"}, widening_product);
  add_structured<WideningMeta<3>>(library, {"bmm.dtype", nullptr, "bmm.dtype_out"},
                                  widening_product);
  add_structured<WideningAddMeta<2>>(library, {"addmm.dtype", nullptr, "addmm.dtype_out"},
                                     widening_add_product);
  add_structured<WideningAddMeta<3>>(library, {"baddbmm.dtype", nullptr, "baddbmm.dtype_out"},
                                     widening_add_product);
  add_operator(library, "addr", addr);
  add_operator(library, "addr_", addr_in_place);
}

}  // namespace keel::aten
