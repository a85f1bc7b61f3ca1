#include "aten/quant/operands.h"

namespace keel::aten {

Tensor aligned(const Tensor& tensor) {
  const bool fits = tensor.is_contiguous() && view_of(tensor).is_aligned(16);
  return fits ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

void check_real(const char* name, at::ScalarType type) {
  TORCH_CHECK(is_real(type), "keel: ", name, " must be float32, float16 or bfloat16, not ", type);
}

void check_array(const char* name, const Tensor& tensor, at::ScalarType type, int64_t count) {
  TORCH_CHECK(tensor.scalar_type() == type && tensor.numel() == count, "keel: ", name, " must be ",
              count, " elements of type ", type, ", not ", tensor.numel(), " of type ",
              tensor.scalar_type());
}

Tensor leading_bytes(const char* name, const Tensor& tensor, int64_t count) {
  const int64_t bytes = tensor.numel() * tensor.element_size();
  TORCH_CHECK(bytes >= count, "keel: ", name, " must hold ", count, " bytes, not ", bytes);
  if (tensor.scalar_type() == at::kByte && bytes == count) return aligned(tensor);
  return aligned(tensor).view(-1).view(at::kByte).narrow(0, 0, count);
}

}  // namespace keel::aten
