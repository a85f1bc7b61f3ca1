// Checks the tensors of quantized operators, whose kernels trust every size.
#pragma once

#include "aten/common/tensors.h"

namespace keel::aten {

// The tensor, or a copy of it that is contiguous and aligned to 16 bytes.
Tensor aligned(const Tensor& tensor);

// `name` begins the error's message.
void check_real(const char* name, at::ScalarType type);
void check_array(const char* name, const Tensor& tensor, at::ScalarType type, int64_t count);

// The first `count` bytes of a tensor of any type, aligned.
Tensor leading_bytes(const char* name, const Tensor& tensor, int64_t count);

}  // namespace keel::aten
