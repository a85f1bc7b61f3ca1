// Lets autograd add up the gradients of a large weight in place.
//
// The gradient from PyTorch's composite linear layer is a view, and autograd adds in place only to
// a tensor that is alone in its storage. A weight that an embedding shares would so have three
// gradients at once.
#pragma once

#include <ATen/core/Tensor.h>

namespace keel::aten {

// What to give the composite in place of `weight`, while gradients are on.
at::Tensor with_lone_gradient(const at::Tensor& weight);

}  // namespace keel::aten
