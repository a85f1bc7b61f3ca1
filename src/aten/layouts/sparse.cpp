// Sparse tensors. PyTorch stores and converts them through operators on their indices and values,
// and this file adds what it writes once for each device.
#include <ATen/ExpandUtils.h>
#include <ATen/native/DispatchStub.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_convert_indices_from_coo_to_csr_meta.h>
#include <ATen/ops/_convert_indices_from_csr_to_coo_meta.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/unique_consecutive.h>

#include <algorithm>

#include "aten/common/structured.h"
#include "aten/common/tensors.h"
#include "aten/layouts/generic.h"

namespace keel::aten {
namespace {

using at::Scalar;
using c10::DispatchKey;

constexpr Accepts kAnyValues{.any_dtype = true};
// A product with a dense matrix holds at most this many terms at a time.
constexpr int64_t kMostTerms = int64_t{1} << 24U;

// Each element's place in row-major order.
Tensor flat_indices(const Tensor& indices, at::IntArrayRef sizes) {
  Tensor flat = indices.new_zeros({indices.size(1)});
  for (int64_t dim = 0; dim < indices.size(0); ++dim) flat = flat.mul(sizes[dim]).add(indices[dim]);
  return flat;
}

Tensor sparse_like(const Tensor& model, const Tensor& indices, const Tensor& values,
                   bool coalesced) {
  return at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
                                       values.options().layout(at::kSparse), coalesced);
}

Tensor& assign_sparse(Tensor& out, const Tensor& result) {
  TORCH_CHECK(out.layout() == result.layout(), "expected an output of layout ", result.layout(),
              ", but got ", out.layout());
  TORCH_CHECK(at::canCast(result.scalar_type(), out.scalar_type()), "Can't convert result type ",
              result.scalar_type(), " to output ", out.scalar_type());
  if (out.is_sparse()) {
    out.sparse_resize_and_clear_(result.sizes(), result.sparse_dim(), result.dense_dim());
  } else {
    out.resize_as_sparse_(result);
  }
  return out.copy_(result);
}

Tensor& assign_dense(Tensor& out, const Tensor& dense) {
  TORCH_CHECK(at::canCast(dense.scalar_type(), out.scalar_type()), "Can't convert result type ",
              dense.scalar_type(), " to output ", out.scalar_type());
  at::native::resize_output(out, dense.sizes());
  return out.copy_(dense);
}

Tensor coalesce(const Tensor& self) {
  const Tensor indices = self._indices();
  const Tensor values = self._values();
  if (self._nnz() < 2) return sparse_like(self, indices.clone(), values.clone(), true);
  const auto [keys, order] = flat_indices(indices, self.sizes()).sort(std::optional(true), 0);
  const auto [distinct, groups, counts] = at::unique_consecutive(keys, true, true);
  at::DimVector sizes(values.sizes());
  sizes[0] = distinct.numel();
  const Tensor firsts = order.index_select(0, counts.cumsum(0).sub(counts));
  return sparse_like(self, indices.index_select(1, firsts),
                     values.new_zeros(sizes).index_add_(0, groups, values.index_select(0, order)),
                     true);
}

c10::List<std::optional<Tensor>> subscripts_of(const Tensor& sparse) {
  c10::List<std::optional<Tensor>> subscripts;
  for (const Tensor& index : sparse._indices().unbind()) subscripts.push_back(index);
  return subscripts;
}

// The elements of `dense` that `sparse` specifies.
Tensor values_under(const Tensor& sparse, const Tensor& dense) {
  if (sparse.sparse_dim() == 0) return dense.expand(sparse._values().sizes()).clone();
  return dense.index(subscripts_of(sparse));
}

Tensor scaled(const Tensor& values, const Scalar& alpha) {
  return alpha.equal(1) ? values : values.mul(alpha);
}

Tensor as_coordinates(const Tensor& sparse) {
  return sparse.is_sparse() ? sparse : sparse.to_sparse();
}

Tensor& add_to_dense(const Tensor& dense, const Tensor& sparse, const Scalar& alpha, Tensor& out) {
  TORCH_CHECK(at::canCast(sparse.scalar_type(), out.scalar_type()), "Can't convert result type ",
              sparse.scalar_type(), " to output ", out.scalar_type());
  if (!out.is_same(dense)) assign_dense(out, dense);
  const Tensor values = scaled(sparse._values().to(out.scalar_type()), alpha);
  if (sparse.sparse_dim() == 0) return out.add_(values.sum(0, false, values.scalar_type()));
  return out.index_put_(subscripts_of(sparse), values, /*accumulate=*/true);
}

Tensor sum_of(const Tensor& a, const Tensor& b, const Scalar& alpha) {
  TORCH_CHECK(a.sparse_dim() == b.sparse_dim(),
              "add: expected 'self' and 'other' to have same density, but 'self' has ",
              a.sparse_dim(), " sparse dimensions while 'other' has ", b.sparse_dim());
  const at::ScalarType type = at::result_type(a, b);
  const Tensor sum =
      sparse_like(a, at::cat({a._indices(), b._indices()}, 1),
                  at::cat({a._values().to(type), scaled(b._values().to(type), alpha)}), false);
  // A running sum, such as a momentum, must not grow without end.
  const int64_t places = c10::multiply_integers(a.sizes().slice(0, a.sparse_dim()));
  return (a.is_coalesced() && b.is_coalesced()) || sum._nnz() > places ? sum.coalesce() : sum;
}

Tensor& add(const Tensor& self, const Tensor& other, const Scalar& alpha, Tensor& out) {
  TORCH_CHECK(other.layout() != at::kStrided,
              "add(sparse, dense) is not supported. Use add(dense, sparse) instead.");
  TORCH_CHECK(self.sizes() == other.sizes(),
              "add: expected 'self' and 'other' to have same size, but ", self.sizes(),
              " != ", other.sizes());
  if (self.layout() == at::kStrided) return add_to_dense(self, as_coordinates(other), alpha, out);
  if (!self.is_sparse() && (self.layout() != at::kSparseCsr || self.dim() != 2)) {
    throw Unsupported("no sum of these compressed tensors");
  }
  const Tensor sum = sum_of(as_coordinates(self), as_coordinates(other), alpha);
  return assign_sparse(out, self.is_sparse() ? sum : sum.to_sparse_csr());
}

Tensor& multiply(const Tensor& self, const Tensor& other, Tensor& out) {
  const Tensor& sparse = self.is_sparse() ? self : other;
  const Tensor& dense = self.is_sparse() ? other : self;
  if (dense.layout() != at::kStrided || !at::is_expandable_to(dense.sizes(), sparse.sizes())) {
    throw Unsupported("only a dense factor that broadcasts to the sparse one has a kernel");
  }
  const Tensor factors =
      dense.dim() == 0 ? dense : values_under(sparse, dense.expand(sparse.sizes()));
  return assign_sparse(out, sparse_like(sparse, sparse._indices().clone(),
                                        sparse._values().mul(factors), sparse.is_coalesced()));
}

Tensor mask(const Tensor& self, const Tensor& pattern) {
  TORCH_CHECK(self.sizes() == pattern.sizes(),
              "sparse_mask(): operands have incompatible sizes; self has size ", self.sizes(),
              " but mask has size ", pattern.sizes());
  if (self.layout() != at::kStrided) throw Unsupported("only dense tensors are masked");
  return sparse_like(pattern, pattern._indices().clone(), values_under(pattern, self),
                     pattern.is_coalesced());
}

// Each specified element adds a multiple of one row of `dense` to one row of the result.
Tensor sparse_times_dense(const Tensor& sparse, const Tensor& dense) {
  const Tensor matrix = as_coordinates(sparse);
  const at::ScalarType type = dense.scalar_type();
  const at::ScalarType wide = at::isReducedFloatingType(type) ? at::kFloat : type;
  const Tensor result = dense.new_zeros({matrix.size(0), dense.size(1)}, wide);
  const int64_t most = std::max<int64_t>(kMostTerms / std::max<int64_t>(dense.size(1), 1), 1);
  for (int64_t first = 0; first < matrix._nnz(); first += most) {
    const Tensor places = matrix._indices().slice(1, first, first + most);
    const Tensor weights = matrix._values().slice(0, first, first + most).to(wide).unsqueeze(1);
    result.index_add_(0, places[0], dense.index_select(0, places[1]).mul(weights));
  }
  return result;
}

bool is_plain_matrix(const Tensor& sparse) {
  const at::Layout layout = sparse.layout();
  return (layout == at::kSparse || layout == at::kSparseCsr || layout == at::kSparseCsc) &&
         sparse.dim() == 2 && sparse.dense_dim() == 0;
}

Tensor add_product(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                   const Scalar& alpha) {
  const bool left = b.layout() == at::kStrided;
  const Tensor& dense = left ? b : a;
  if (self.layout() != at::kStrided || dense.layout() != at::kStrided || dense.dim() != 2 ||
      !is_plain_matrix(left ? a : b)) {
    throw Unsupported("only a sparse and a dense matrix have a product");
  }
  TORCH_CHECK(a.size(1) == b.size(0), "mat1 and mat2 shapes cannot be multiplied (", a.size(0), "x",
              a.size(1), " and ", b.size(0), "x", b.size(1), ")");
  TORCH_CHECK(a.dtype() == b.dtype(), "expected scalar type ", a.scalar_type(), " but found ",
              b.scalar_type());
  const Tensor result =
      scaled(left ? sparse_times_dense(a, b) : sparse_times_dense(b.t(), a.t()).t(), alpha);
  if (!beta.equal(0)) result.add_(self, beta);
  return result.to(dense.scalar_type()).contiguous();
}

Tensor& add_product_out(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                        const Scalar& alpha, Tensor& out) {
  if (out.layout() != at::kStrided) throw Unsupported("a product with a sparse result");
  return assign_dense(out, add_product(self, a, b, beta, alpha));
}

Tensor& add_vector_product_out(const Tensor& self, const Tensor& matrix, const Tensor& vector,
                               const Scalar& beta, const Scalar& alpha, Tensor& out) {
  return assign_dense(
      out, add_product(self.unsqueeze(-1), matrix, vector.unsqueeze(-1), beta, alpha).squeeze(-1));
}

void compress_rows(const Tensor& rows, int64_t count, bool /*out_int32*/, const Tensor& out) {
  out.copy_(at::searchsorted(rows.flatten().contiguous(), at::arange(count + 1, rows.options())));
}

void expand_rows(const Tensor& starts, const Tensor& columns, bool /*out_int32*/, bool transpose,
                 const Tensor& out) {
  if (columns.numel() == 0) return;
  const Tensor places = at::arange(columns.size(-1), starts.options()).expand(columns.sizes());
  const Tensor rows =
      at::searchsorted(starts.contiguous(), places.contiguous(), false, true).sub(1);
  const int64_t batch_dims = columns.dim() - 1;
  for (int64_t dim = 0; dim < batch_dims; ++dim) {
    const Tensor along = out[dim].unflatten(0, columns.sizes()).movedim(dim, -1);
    along.copy_(at::arange(columns.size(dim), out.options()));
  }
  out[batch_dims + (transpose ? 1 : 0)].copy_(rows.flatten());
  out[batch_dims + (transpose ? 0 : 1)].copy_(columns.flatten());
}

// clang-format off
const Names kOnValues{
    "abs", "angle", "asin", "asinh", "atan", "atanh", "ceil", "conj_physical", "_conj_physical",
    "deg2rad", "erf", "erfinv", "expm1", "floor", "frac", "isinf", "isnan", "isneginf", "isposinf",
    "log1p", "nan_to_num", "neg", "rad2deg", "relu", "round", "sgn", "sign", "signbit", "sin", "sinh",
    "sqrt", "tan", "tanh", "threshold_backward", "trunc"};
const Names kOfAnyLayout{
    "empty", "empty_like", "clone", "copy", "zero", "resize_as_sparse", "sparse_dim", "dense_dim",
    "_nnz", "values", "_to_dense", "_to_sparse", "_to_sparse_csr", "_to_sparse_csc",
    "add", "mul", "mm", "sum"};
const Names kOfCoordinates{
    "_sparse_coo_tensor_with_dims", "_sparse_coo_tensor_with_dims_and_tensors", "zeros",
    "sparse_resize", "sparse_resize_and_clear", "copy_sparse_to_sparse", "_dimI", "_dimV",
    "indices", "_indices", "_values", "is_coalesced", "_coalesced",
    "permute", "unsqueeze", "cat", "narrow_copy", "_sparse_broadcast_to", "view_as_real",
    "view_as_complex", "sub", "div", "floor_divide", "pow", "mv", "any", "norm", "native_norm"};
const Names kOfCompressed{
    "crow_indices", "col_indices", "ccol_indices", "row_indices", "resize", "fill", "normal",
    "select", "select_copy", "sparse_mask", "addmm"};
// clang-format on

TORCH_LIBRARY_IMPL(aten, SparsePrivateUse1, library) {
  add_operator(library, "_coalesce", aten::coalesce, kAnyValues);
  add_operator(library, "add.out", aten::add, kAnyValues);
  add_operator(library, "mul.out", aten::multiply, kAnyValues);
  add_operator(library, "sparse_mask", mask, kAnyValues);
  add_operator(library, "addmm", add_product, kAnyValues);
  add_operator(library, "addmm.out", add_product_out, kAnyValues);
  adopt_kernels(library,
                {DispatchKey::SparsePrivateUse1, DispatchKey::SparseCPU,
                 generic_kernel<DispatchKey::SparseCPU>},
                {kOnValues, kOfAnyLayout, kOfCoordinates});
}

TORCH_LIBRARY_IMPL(aten, SparseCsrPrivateUse1, library) {
  add_operator(library, "add.out", aten::add, kAnyValues);
  add_operator(library, "addmm.out", add_product_out, kAnyValues);
  add_operator(library, "addmv.out", add_vector_product_out, kAnyValues);
  adopt_kernels(library,
                {DispatchKey::SparseCsrPrivateUse1, DispatchKey::SparseCsrCPU,
                 generic_kernel<DispatchKey::SparseCsrCPU>},
                {kOnValues, kOfAnyLayout, kOfCompressed});
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  for (const char* name : {"_to_sparse", "_to_sparse.sparse_dim", "_to_sparse_csr",
                           "_to_sparse_csc", "_to_sparse_bsr", "_to_sparse_bsc"}) {
    library.impl(name, generic_kernel<DispatchKey::CPU>());
  }
  add_structured<at::meta::structured__convert_indices_from_coo_to_csr>(
      library,
      {"_convert_indices_from_coo_to_csr", nullptr, "_convert_indices_from_coo_to_csr.out"},
      compress_rows);
  add_structured<at::meta::structured__convert_indices_from_csr_to_coo>(
      library,
      {"_convert_indices_from_csr_to_coo", nullptr, "_convert_indices_from_csr_to_coo.out"},
      expand_rows);
}

}  // namespace
}  // namespace keel::aten

namespace at::native {
// PyTorch exports this stub, but does not install its header.
DECLARE_DISPATCH(Tensor (*)(const Tensor&, IntArrayRef), flatten_indices_stub)
REGISTER_PRIVATEUSE1_DISPATCH(flatten_indices_stub, &keel::aten::flat_indices)
}  // namespace at::native
