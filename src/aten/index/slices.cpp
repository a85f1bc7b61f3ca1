// Operators whose index picks whole slices along one dimension, or elements of the flat tensor.
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/index_add_meta.h>
#include <ATen/ops/index_copy_meta.h>
#include <ATen/ops/index_reduce_meta.h>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

using ops::IndexKind;

ops::Selection slices_of(const char* op, const Tensor& table, int64_t dim, const Tensor& index,
                         IndexKind kind = IndexKind::Plain) {
  const auto wrapped = static_cast<size_t>(at::maybe_wrap_dim(dim, table.dim()));
  return ops::select_slices(op, bits_of(as_vector_if_scalar(table)),
                            {view_of(as_vector_if_scalar(index)), wrapped, kind});
}

void index_select(Outputs& outputs, const Tensor& self, int64_t dim, const Tensor& index) {
  dim = at::maybe_wrap_dim(dim, self.dim());
  TORCH_CHECK_INDEX(index.dim() <= 1, "index_select(): Index is supposed to be a vector");
  TORCH_CHECK_INDEX(self.dim() > 0 || index.numel() == 1,
                    "index_select(): Index to scalar can have only 1 value, got ", index.numel(),
                    " value(s)");
  check_index_type("index_select", index);
  at::DimVector sizes(self.sizes());
  if (self.dim() > 0) {
    TORCH_CHECK(sizes[dim] > 0 || index.numel() == 0,
                "index_select(): self indexing axis dim should be positive");
    sizes[dim] = index.numel();
  }
  const Tensor& out = make_output(outputs, sizes, self.options(), {&self, &index});
  ops::gather(stream_of(self), bits_of(out), slices_of("index_select", self, dim, index));
}

void index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                const Tensor& out) {
  const Tensor values = apart_from(out, source);
  start_from(self, out);
  if (index.numel() == 0) return;
  ops::scatter(stream_of(out), slices_of("index_copy", out, dim, index), bits_of(values));
}

void reduce_slices(const char* op, const Tensor& self, int64_t dim, const Tensor& index,
                   const Tensor& source, ops::Combine combine, bool include_self,
                   const Tensor& out) {
  const Tensor values = apart_from(out, source);
  start_from(self, out);
  if (index.numel() == 0) return;
  ops::scatter_reduce(stream_of(out), slices_of(op, out, dim, index), view_of(values), combine,
                      include_self);
}

void index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
               const at::Scalar& alpha, const Tensor& out) {
  Tensor scaled = source;
  if (alpha.toDouble() != 1) {
    scaled = source.mul(self.is_floating_point() ? alpha : alpha.toLong()).to(self.scalar_type());
  }
  reduce_slices("index_add", self, dim, index, scaled, ops::Combine::Sum, true, out);
}

void index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  std::string_view reduce, bool include_self, const Tensor& out) {
  reduce_slices("index_reduce", self, dim, index, source, combine_named(reduce), include_self, out);
}

template <class Value>
Tensor& index_fill(Tensor& self, int64_t dim, const Tensor& index, const Value& value) {
  if constexpr (std::is_same_v<Value, Tensor>) {
    TORCH_CHECK(value.dim() == 0,
                "index_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
                value.dim(), " dimension(s).");
  }
  TORCH_CHECK_INDEX(index.scalar_type() == at::kLong,
                    "index_fill_(): Expected dtype int64 for index.");
  TORCH_CHECK(index.dim() <= 1, "Index has to be a vector/scalar");
  at::assert_no_overlap(self, index);
  const Tensor filler = scalar_like(self, value);
  ops::scatter(stream_of(self), slices_of("index_fill", self, dim, index, IndexKind::Wrapping),
               bits_of(filler));
  return self;
}

void check_flat_index(const char* op, const Tensor& self, const Tensor& index, const char* action) {
  TORCH_CHECK(index.scalar_type() == at::kLong, op,
              "(): Expected a long tensor for index, but got ", index.scalar_type());
  TORCH_CHECK_INDEX(self.numel() > 0 || index.numel() == 0, op, "(): ", action, " an empty tensor");
}

void take(Outputs& outputs, const Tensor& self, const Tensor& index) {
  check_flat_index("take", self, index, "tried to take from");
  const Tensor& out = make_output(outputs, index.sizes(), self.options(), {&self, &index});
  const Tensor flat = self.reshape(self.numel());
  ops::gather(stream_of(self), bits_of(out),
              slices_of("take", flat, 0, index, IndexKind::Wrapping));
}

Tensor& put(Tensor& self, const Tensor& index, const Tensor& source, bool accumulate) {
  TORCH_CHECK(self.dtype() == source.dtype(),
              "put_(): self and source expected to have the same dtype, but got self.dtype = ",
              self.scalar_type(), " and source.dtype = ", source.scalar_type());
  TORCH_CHECK_INDEX(
      source.numel() == index.numel(),
      "put_(): Expected source and index to have the same number of elements, but got "
      "source.numel() = ",
      source.numel(), ", index.numel() = ", index.numel());
  check_flat_index("put_", self, index, "Tried to put elements into");
  at::assert_no_internal_overlap(self);
  at::assert_no_overlap(self, index);
  at::assert_no_overlap(self, source);
  if (accumulate) check_arithmetic(self);
  const Tensor dense = self.contiguous();
  const Tensor values = apart_from(dense, source.reshape(index.sizes()));
  ops::Selection picked =
      slices_of("put_", dense.view(self.numel()), 0, index, IndexKind::Wrapping);
  if (accumulate) {
    ops::scatter_reduce(stream_of(self), std::move(picked), view_of(values), ops::Combine::Sum,
                        true);
  } else {
    ops::scatter(stream_of(self), std::move(picked), bits_of(values));
  }
  if (!dense.is_same(self)) self.copy_(dense);
  return self;
}

Tensor unfold_backward(const Tensor& grad, at::IntArrayRef input_sizes, int64_t dim, int64_t size,
                       int64_t step) {
  TORCH_CHECK_VALUE(step > 0, "step is ", step, " but must be > 0");
  Tensor result = grad.new_zeros(input_sizes);
  if (step >= size || result.dim() == 0) {
    result.unfold(dim, size, step).copy_(grad);
    return result;
  }
  check_arithmetic(grad);
  dim = at::maybe_wrap_dim(dim, result.dim());
  const Tensor positions = at::arange(result.size(dim), grad.options().dtype(at::kLong));
  const Tensor windows = grad.movedim(-1, dim + 1);
  ops::scatter_reduce(stream_of(grad),
                      slices_of("unfold_backward", result, dim, positions.unfold(0, size, step)),
                      view_of(windows), ops::Combine::Sum, false);
  return result;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_forms(library, {.functional = "index_select", .out = "index_select.out"}, index_select,
            kMovesBits);
  add_structured<at::meta::structured_index_copy>(
      library, {"index_copy", "index_copy_", "index_copy.out"}, index_copy, kMovesBits);
  add_structured<at::meta::structured_index_add>(
      library, {"index_add", "index_add_", "index_add.out"}, index_add);
  add_structured<at::meta::structured_index_reduce>(
      library, {"index_reduce", "index_reduce_", "index_reduce.out"}, index_reduce);
  add_operator(library, "index_fill_.int_Scalar", index_fill<at::Scalar>, kMovesBits);
  add_operator(library, "index_fill_.int_Tensor", index_fill<Tensor>, kMovesBits);
  add_forms(library, {.functional = "take", .out = "take.out"}, take, kMovesBits);
  add_operator(library, "put_", put, kMovesBits);
  add_operator(library, "unfold_backward", unfold_backward, kMovesBits);
}

}  // namespace keel::aten
