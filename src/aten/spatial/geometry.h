// What the pooling, resampling and padding operators share.
#pragma once

#include <ATen/TensorMeta.h>

#include "aten/common/structured.h"
#include "aten/common/tensors.h"
#include "ops/resample/resample.h"

// An operator's functional form, and the overload of it that takes its outputs.
#define KEEL_FORMS(name, overload) \
  Forms { .functional = #name, .out = #name "." #overload }

namespace keel::aten {

using at::IntArrayRef;

inline View volumes_of(const Tensor& tensor, size_t rank) {
  return ops::as_volumes(view_of(tensor), rank);
}

inline ops::Axes axes_between(const Tensor& source, const Tensor& target, size_t rank) {
  return ops::axes_between(volumes_of(source, rank), volumes_of(target, rank));
}

// An option's value for an axis, counted from the columns. One value serves every axis.
inline int64_t along(IntArrayRef values, size_t axis) {
  return values.size() == 1 ? values[0] : values[values.size() - 1 - axis];
}

struct Window {
  IntArrayRef size;
  IntArrayRef stride;  // empty: the size
  IntArrayRef padding;
  IntArrayRef dilation;

  int64_t stride_along(size_t axis) const { return along(stride.empty() ? size : stride, axis); }

  ops::Axes applied_to(ops::Axes axes, size_t rank) const {
    for (size_t i = 0; i < rank; ++i) {
      axes[i].window = ops::to_coordinate(along(size, i));
      axes[i].stride = Divisor(ops::to_coordinate(stride_along(i)));
      axes[i].padding = ops::to_coordinate(along(padding, i));
      axes[i].dilation = ops::to_coordinate(along(dilation, i));
      ops::to_coordinate(along(size, i) * along(dilation, i));
    }
    return axes;
  }
};

// The tensor's sizes, with the last ones replaced.
inline at::DimVector with_last_sizes(const Tensor& tensor, IntArrayRef last) {
  at::DimVector sizes(tensor.sizes().slice(0, tensor.dim() - last.size()));
  sizes.append(last.begin(), last.end());
  return sizes;
}

inline void check_real(const Tensor& tensor, const char* op) {
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.is_floating_point(), '"', op, "\" not implemented for '",
                              tensor.scalar_type(), "'");
}

// Kernels read a gradient with the type and sizes that they expect, whatever it really has.
inline void check_gradient(const Tensor& gradient, at::ScalarType type, IntArrayRef sizes) {
  TORCH_CHECK(gradient.scalar_type() == type, "expected dtype ", type,
              " for `grad_output` but got dtype ", gradient.scalar_type());
  TORCH_CHECK(gradient.sizes() == sizes, "expected `grad_output` to have sizes ", sizes,
              ", but got ", gradient.sizes());
}

// The base of a meta class for an operator that PyTorch gives none, so that add_structured() can
// make its forms too.
struct SpatialMeta : at::impl::MetaBase {
  // A result in the memory format of `like`, which has `rank` spatial dimensions.
  void set_result(const Tensor& like, size_t rank, IntArrayRef sizes, int64_t index = 0,
                  std::optional<at::ScalarType> type = std::nullopt) {
    const bool batched = like.sizes().size() == rank + 2;
    const auto format = batched ? like.suggest_memory_format() : at::MemoryFormat::Contiguous;
    const auto options = like.options().dtype(type.value_or(like.scalar_type()));
    set_output_raw_strided(index, sizes, {}, options.memory_format(format));
  }
};

// For an adaptive pooling, whose input has `rank` spatial dimensions and perhaps a batch.
inline void check_adaptive_input(const Tensor& input, size_t rank, const char* op) {
  const size_t dims = input.sizes().size();
  TORCH_CHECK(dims == rank + 1 || dims == rank + 2, op, "(): Expected ", rank + 1, "D or ",
              rank + 2, "D tensor, but got ", input.sizes());
  for (size_t dim = dims - rank; dim < dims; ++dim) {
    TORCH_CHECK(input.sizes()[dim] > 0, op,
                "(): Expected input to have non-zero size for non-batch dimensions, but input has "
                "sizes ",
                input.sizes(), " with dimension ", dim, " being empty");
  }
}

// The gradient may differ from `source` only in its last `rank` sizes.
inline void check_pooled_gradient(const Tensor& gradient, const Tensor& source, size_t rank) {
  TORCH_CHECK(gradient.dim() == source.dim(), "expected `grad_output` to have ", source.dim(),
              " dimensions, but got sizes ", gradient.sizes());
  const IntArrayRef last = gradient.sizes().slice(gradient.dim() - rank);
  check_gradient(gradient, source.scalar_type(), with_last_sizes(source, last));
}

}  // namespace keel::aten
