// Views of tensors whose type or rank the core does not know.
#pragma once

#include <ATen/core/Tensor.h>

#include "aten/common/tensors.h"

namespace keel::aten {

// Whether the core can store and cast this type.
inline bool is_core_type(at::ScalarType type) {
  return c10::isIntegralType(type, /*includeBool=*/true) ||
         (c10::isFloatingType(type) && type != at::kFloat4_e2m1fn_x2);
}

// The real (0) or imaginary (1) parts of a complex tensor, or the whole of any other. A type that
// the core lacks, such as float4, is seen as integers.
inline View part_of(const Tensor& tensor, int64_t part) {
  const at::ScalarType type = c10::toRealValueType(tensor.scalar_type());
  const auto bytes = static_cast<int64_t>(c10::elementSize(type));
  View view{.data = memory::Pointer::from_raw(tensor.const_data_ptr()) + (part * bytes),
            .dtype = is_core_type(type) ? dtype_of(type) : bits_of_size(bytes),
            .sizes = Dims(tensor.sizes().begin(), tensor.sizes().end()),
            .strides = Dims(tensor.strides().begin(), tensor.strides().end())};
  if (tensor.is_complex()) {
    for (int64_t& stride : view.strides) stride *= 2;
  }
  return view;
}

inline int64_t part_count(const Tensor& tensor) { return tensor.is_complex() ? 2 : 1; }

// A tensor with more dimensions than a View is handled one outer slice at a time.
inline bool has_too_many_dimensions(const Tensor& tensor) {
  return static_cast<size_t>(tensor.dim()) > kMaxRank;
}

// The tensor with every broadcast dimension cut to one element.
inline Tensor without_repeats(const Tensor& tensor) {
  Tensor result = tensor;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.stride(dim) == 0 && tensor.size(dim) > 1) result = result.narrow(dim, 0, 1);
  }
  return result;
}

}  // namespace keel::aten
