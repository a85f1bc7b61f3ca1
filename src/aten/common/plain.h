// Says where a fused operator may stand in for one of PyTorch's composites.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Tensor.h>

namespace keel::aten {

// A strided tensor on Keel whose memory holds its values: it has no lazy sign, names or wrapper.
inline bool is_bare(const at::Tensor& tensor) {
  return (tensor.key_set() & c10::after_ADInplaceOrView_keyset).highestPriorityTypeId() ==
         c10::DispatchKey::PrivateUse1;
}

// Transforms, subclasses and dispatch modes must see each of the composite's operators.
inline bool is_plain(const at::Tensor& tensor) {
  return !tensor.defined() || (is_bare(tensor) && !at::isTensorSubclassLike(tensor) &&
                               !tensor._fw_grad(/*level=*/0).defined());
}

// torch.func refuses autograd functions that are written in C++.
inline bool is_under_transform() {
  return c10::impl::tls_is_dispatch_key_included(
             c10::DispatchKey::FuncTorchDynamicLayerFrontMode) ||
         c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode);
}

}  // namespace keel::aten
