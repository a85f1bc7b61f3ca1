// Variances, vector norms and logsumexp.
#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/linalg_vector_norm_meta.h>
#include <ATen/ops/norm_meta.h>
#include <ATen/ops/renorm_meta.h>
#include <ATen/ops/where.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "aten/common/structured.h"
#include "aten/reduce/shared.h"

namespace keel::aten {
namespace {

using ops::Reduction;
using OptionalScalar = std::optional<at::Scalar>;
using OptionalType = std::optional<at::ScalarType>;

// Fills `mean` too, if it is defined.
Tensor spread(Reduction kind, const Tensor& self, const ReducedDims& dims,
              const OptionalScalar& correction, const Tensor& mean) {
  const double lost = correction.value_or(1).toDouble();
  if (static_cast<double>(dims.count()) <= lost || self.numel() == 0) {
    TORCH_WARN(kind == Reduction::Variance ? "var" : "std", mean.defined() ? "_mean" : "",
               "(): degrees of freedom is <= 0. Correction should be strictly less than the "
               "reduction factor (input numel divided by output numel).");
  }
  const Tensor result = self.new_empty(dims.result_sizes());
  dims.reduce(kind, self, result, mean, {.correction = lost});
  return result;
}

void check_has_variance(const char* op, const Tensor& self) {
  TORCH_CHECK(self.is_floating_point(), op, " only support floating point and complex dtypes");
}

template <Reduction Kind>
Tensor variance(const Tensor& self, at::OptionalIntArrayRef dims, const OptionalScalar& correction,
                bool keepdim) {
  check_has_variance("std and var", self);
  return spread(Kind, self, {self, dims, keepdim}, correction, {});
}

template <Reduction Kind>
Tensor& variance_out(const Tensor& self, at::OptionalIntArrayRef dims,
                     const OptionalScalar& correction, bool keepdim, Tensor& out) {
  check_has_variance("std and var", self);
  TORCH_CHECK(out.is_floating_point(), "result type ", self.scalar_type(),
              " can't be cast to the desired output type ", out.scalar_type());
  copy_to_out(variance<Kind>(self.to(out.scalar_type()), dims, correction, keepdim), out);
  return out;
}

template <Reduction Kind>
std::tuple<Tensor, Tensor> variance_and_mean(const Tensor& self, at::OptionalIntArrayRef dim,
                                             const OptionalScalar& correction, bool keepdim) {
  check_has_variance(Kind == Reduction::Variance ? "var_mean" : "std_mean", self);
  const ReducedDims dims(self, dim, keepdim);
  const Tensor mean = self.new_empty(dims.result_sizes());
  return {spread(Kind, self, dims, correction, mean), mean};
}

// The kernels widen to fp32 by themselves.
Tensor as_real(const Tensor& self, at::ScalarType type) {
  return self.is_floating_point() && type == at::kFloat ? self : self.to(type);
}

void vector_norm(const Tensor& self, const at::Scalar& order, at::OptionalIntArrayRef dims,
                 bool keepdim, OptionalType dtype, const Tensor& result) {
  check_floating("norm", result);
  ReducedDims(self, dims, keepdim)
      .reduce(Reduction::Norm, dtype ? as_real(self, *dtype) : self, result, {},
              {.order = order.toDouble()});
}

void norm_as(const Tensor& self, const OptionalScalar& order, at::IntArrayRef dims, bool keepdim,
             at::ScalarType dtype, const Tensor& result) {
  const at::Scalar power = order.value_or(2);
  if (self.numel() == 0) {
    result.fill_(power.toDouble() < 0 ? INFINITY : 0);
  } else {
    vector_norm(self, power, dims, keepdim, dtype, result);
  }
}

void norm(const Tensor& self, const OptionalScalar& order, at::IntArrayRef dims, bool keepdim,
          const Tensor& result) {
  norm_as(self, order, dims, keepdim, self.scalar_type(), result);
}

// The runtime merges the small kernels of neighbouring tensors. This only spares each tensor
// PyTorch's checks and two trips through the dispatcher.
std::vector<Tensor> foreach_norm(at::TensorList tensors, const at::Scalar& order,
                                 OptionalType dtype) {
  TORCH_CHECK(!tensors.empty(), "Tensor list must have at least one tensor.");
  std::vector<Tensor> norms;
  norms.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const at::ScalarType type = tensor.scalar_type();
    if (!is_real(type) || dtype.value_or(type) != type || order.isComplex() ||
        tensor.numel() == 0 || tensor.device() != tensors[0].device() ||
        !tensor.is_privateuseone() || tensor.layout() != at::kStrided) {
      norms.push_back(at::linalg_vector_norm(tensor, order, std::nullopt, false, dtype));
      continue;
    }
    Outputs norm;
    norm.announce(0, {}, {}, tensor.options(), false);
    ops::reduce_all(stream_of(tensor), Reduction::Norm, view_of(tensor), view_of(norm[0]),
                    {.order = order.toDouble()});
    norms.push_back(norm.take(0));
  }
  return norms;
}

// a is the element, b its slice's norm, and c the limit.
constexpr codegen::Formula kRenorm{.name = "renorm",
                                   .arity = 3,
                                   .real = "b > c ? a * m_div(c, b + 1e-7) : a",
                                   .include = "codegen/glsl/math.glsl"};

void renorm(const Tensor& self, const at::Scalar& order, int64_t dim, const at::Scalar& limit,
            const Tensor& result) {
  check_floating("renorm", self);
  at::assert_no_internal_overlap(result);
  at::assert_no_partial_overlap(result, self);
  const View input = view_of(self);
  const int64_t kept = at::maybe_wrap_dim(dim, self.dim());
  Dims sizes(input.rank(), 1);
  sizes[kept] = input.sizes[kept];
  runtime::Stream& stream = stream_of(self);
  const runtime::Scratch norms = stream.scratch(DType::F32, sizes);
  ops::reduce(stream, Reduction::Norm, input, norms.view(), {.order = order.toDouble()});
  stream.map(kRenorm, DType::F32, view_of(result),
             {input, norms.view().expand(input.sizes), limit.toDouble()});
}

// PyTorch's own derivative works in float64 here, which would put it on the CPU. Autograd
// differentiates this composition instead.
Tensor differentiable_renorm(const Tensor& self, const at::Scalar& order, int64_t dim,
                             const at::Scalar& limit) {
  Tensor result;
  {
    // This also checks the arguments.
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    result = self.renorm(order, dim, limit);
  }
  const bool backward = self.requires_grad() && at::GradMode::is_enabled();
  if (!backward && !self._fw_grad(/*level=*/0).defined()) return result;

  at::DimVector others(self.dim());
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + at::maybe_wrap_dim(dim, self.dim()));
  const Tensor wide = self.to(c10::promoteTypes(self.scalar_type(), at::kFloat));
  const Tensor norms = at::linalg_vector_norm(wide, order, others, true);
  const Tensor factors = at::where(norms.gt(limit), norms.add(1e-7).reciprocal().mul(limit), 1);
  return wide.mul(factors).to(self.scalar_type());
}

// PyTorch's functional form calls this one.
Tensor& logsumexp_out(const Tensor& self, at::IntArrayRef dim, bool keepdim, Tensor& out) {
  TORCH_CHECK(
      out.is_floating_point(),
      "logsumexp(): Expected floating point type for result tensor, but got: ", out.scalar_type());
  const ReducedDims dims(self, dim, keepdim);
  at::native::resize_output(out, dims.result_sizes());
  dims.reduce(Reduction::LogSumExp, self.is_floating_point() ? self : self.to(at::kFloat), out);
  return out;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "var.correction", variance<Reduction::Variance>);
  add_operator(library, "std.correction", variance<Reduction::Deviation>);
  add_operator(library, "var.correction_out", variance_out<Reduction::Variance>);
  add_operator(library, "std.correction_out", variance_out<Reduction::Deviation>);
  add_operator(library, "var_mean.correction", variance_and_mean<Reduction::Variance>);
  add_operator(library, "std_mean.correction", variance_and_mean<Reduction::Deviation>);
  add_structured<at::meta::structured_linalg_vector_norm>(
      library, {.functional = "linalg_vector_norm", .out = "linalg_vector_norm.out"}, vector_norm);
  add_structured<at::meta::structured_norm_ScalarOpt_dim>(
      library, {.functional = "norm.ScalarOpt_dim", .out = "norm.out"}, norm);
  add_structured<at::meta::structured_norm_ScalarOpt_dim_dtype>(
      library, {.functional = "norm.ScalarOpt_dim_dtype", .out = "norm.dtype_out"}, norm_as);
  add_structured<at::meta::structured_renorm>(
      library, {.functional = "renorm", .in_place = "renorm_", .out = "renorm.out"}, renorm);
  add_operator(library, "_foreach_norm.Scalar", foreach_norm,
               {.any_dtype = true, .any_device = true});
  add_operator(library, "logsumexp.out", logsumexp_out);
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("renorm", differentiable_renorm);
}

}  // namespace keel::aten
