// Says where a fused operator may stand in for one of PyTorch's composites.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Tensor.h>

namespace keel::aten {

// Transforms, subclasses and dispatch modes must see each of the composite's operators.
inline bool is_plain(const at::Tensor& tensor) {
  return !tensor.defined() ||
         (tensor.is_privateuseone() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
          !tensor._is_zerotensor() && !tensor.is_neg() && !at::isTensorSubclassLike(tensor) &&
          !tensor._fw_grad(/*level=*/0).defined());
}

}  // namespace keel::aten
