// gather and the scatters, which have an index for every element.
#include <ATen/ops/gather_meta.h>
#include <ATen/ops/scatter_add_meta.h>
#include <ATen/ops/scatter_meta.h>
#include <ATen/ops/scatter_reduce_meta.h>

#include "aten/index/operands.h"

namespace keel::aten {
namespace {

ops::Selection elements_of(const char* op, const Tensor& table, int64_t dim, const Tensor& index) {
  return ops::select_elements(op, bits_of(as_vector_if_scalar(table)),
                              at::maybe_wrap_dim(dim, table.dim()),
                              view_of(as_vector_if_scalar(index)));
}

// The corner of `source` that has the index's shape.
Tensor values_for(const Tensor& out, const Tensor& index, const Tensor& source) {
  if (source.dim() == 0 || source.sizes() == index.sizes()) return apart_from(out, source);
  return apart_from(out, source.as_strided(as_vector_if_scalar(index).sizes(), source.strides()));
}
Tensor values_for(const Tensor& out, const Tensor& /*index*/, const at::Scalar& value) {
  return scalar_like(out, value);
}

void gather(const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/,
            const Tensor& out) {
  if (index.numel() == 0) return;
  ops::gather(stream_of(self), bits_of(out), elements_of("gather", self, dim, index));
}

template <class Source>
void scatter(const Tensor& self, int64_t dim, const Tensor& index, const Source& source,
             const Tensor& out) {
  start_from(self, out);
  if (index.numel() == 0) return;
  const Tensor values = values_for(out, index, source);
  ops::scatter(stream_of(out), elements_of("scatter", out, dim, index), bits_of(values));
}

template <class Source>
void scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Source& source,
                    std::string_view reduce, bool include_self, const Tensor& out) {
  start_from(self, out);
  if (index.numel() == 0) return;
  const Tensor values = values_for(out, index, source);
  ops::scatter_reduce(stream_of(out), elements_of("scatter", out, dim, index), view_of(values),
                      combine_named(reduce), include_self);
}

// scatter(reduce=...), which has its own names for the reductions.
template <class Source>
void scatter_with(const Tensor& self, int64_t dim, const Tensor& index, const Source& source,
                  std::string_view reduce, const Tensor& out) {
  scatter_reduce(self, dim, index, source, reduce == "add" ? "sum" : "prod", true, out);
}

void scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const Tensor& out) {
  scatter_reduce(self, dim, index, source, "sum", true, out);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::meta;
  add_structured<structured_gather>(library, {.functional = "gather", .out = "gather.out"}, gather,
                                    kMovesBits);
  add_structured<structured_scatter_src>(
      library, {"scatter.src", "scatter_.src", "scatter.src_out"}, scatter<Tensor>, kMovesBits);
  add_structured<structured_scatter_value>(library,
                                           {"scatter.value", "scatter_.value", "scatter.value_out"},
                                           scatter<at::Scalar>, kMovesBits);
  add_structured<structured_scatter_reduce>(
      library, {"scatter.reduce", "scatter_.reduce", "scatter.reduce_out"}, scatter_with<Tensor>);
  add_structured<structured_scatter_value_reduce>(
      library, {"scatter.value_reduce", "scatter_.value_reduce", "scatter.value_reduce_out"},
      scatter_with<at::Scalar>);
  add_structured<structured_scatter_add>(
      library, {"scatter_add", "scatter_add_", "scatter_add.out"}, scatter_add);
  add_structured<structured_scatter_reduce_two>(
      library, {"scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out"},
      scatter_reduce<Tensor>);
}

}  // namespace keel::aten
