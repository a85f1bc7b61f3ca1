// Between PyTorch's tensors and the core's views.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "memory/view.h"
#include "runtime/stream.h"

namespace keel::aten {

using at::Tensor;

// Throws Unsupported for a type that the core does not know, such as a complex one.
DType dtype_of(at::ScalarType type);

// The three types that every floating-point kernel takes.
constexpr bool is_real(at::ScalarType type) {
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

// Throws if the tensor is not on a Keel device, so a host pointer is never taken for a block.
View view_of(const at::TensorBase& tensor);
// No value for an absent or undefined tensor.
std::optional<View> optional_view_of(const std::optional<Tensor>& tensor);

runtime::Stream& stream_of(const at::TensorBase& tensor);

// An output that a kernel needs dense. If the tensor is, the kernel writes to it directly;
// otherwise it writes to a temporary, and finish() copies that over.
class DenseOutput {
 public:
  explicit DenseOutput(const Tensor& output,
                       at::MemoryFormat format = at::MemoryFormat::Contiguous);

  const Tensor& tensor() const { return dense_; }
  View view() const { return view_of(dense_); }
  void finish() const;

 private:
  Tensor output_;
  Tensor dense_;
};

}  // namespace keel::aten
